// Normalising each row of a matrix.

struct Statistics {
    real mean, inverse_spread;

    __device__ real normal(real x) const { return (x - mean) * inverse_spread; }
};

__device__ inline Statistics measure(const stored* row, Index columns, real eps, bool centre) {
    Sum sum, squares;
    if (centre) EACH_COLUMN(column, columns) sum += row[column];
    const real mean = warp_sum(sum) / columns;
    EACH_COLUMN(column, columns) squares += (row[column] - mean) * (row[column] - mean);
    return {mean, rsqrt(warp_sum(squares) / columns + eps)};
}

KERNEL layer_norm(
    stored* y, const stored* x, Index rows, Index columns, const stored* scale, const stored* bias,
    double eps, Index centre
) {
    EACH_ROW(row, rows) {
        const Index start = row * columns;
        const Statistics statistics = measure(x + start, columns, eps, centre);
        EACH_COLUMN(column, columns) {
            const real scaled = statistics.normal(x[start + column]) * scale[column];
            y[start + column] = scaled + or_zero(bias, column);
        }
    }
}

// This also leaves each row's two statistics in `kept`, for `layer_norm_sums`.
KERNEL layer_norm_gradient(
    stored* dx, real* kept, const stored* dy, const stored* x, Index rows, Index columns,
    const stored* scale, double eps, Index centre
) {
    EACH_ROW(row, rows) {
        const Index start = row * columns;
        const Statistics statistics = measure(x + start, columns, eps, centre);
        Sum plain, weighted;
        EACH_COLUMN(column, columns) {
            const real dnormal = dy[start + column] * scale[column];
            if (centre) plain += dnormal;
            weighted += dnormal * statistics.normal(x[start + column]);
        }
        const real shift = warp_sum(plain) / columns, tilt = warp_sum(weighted) / columns;
        EACH_COLUMN(column, columns) {
            const real dnormal = dy[start + column] * scale[column];
            const real normal = statistics.normal(x[start + column]);
            dx[start + column] = (dnormal - normal * tilt - shift) * statistics.inverse_spread;
        }
        if (threadIdx.x == 0) {
            kept[2 * row] = statistics.mean;
            kept[2 * row + 1] = statistics.inverse_spread;
        }
    }
}

// The two sums are the cotangents of the scale and of the bias.
KERNEL layer_norm_sums(
    real* parts, Index rows, Index columns, const real* kept, const stored* dy, const stored* x
) {
    sum_columns<2>(parts, rows, columns, 1, [=](Index row, Index column, Sum* sums) {
        const Index at = row * columns + column;
        sums[0] += dy[at] * Statistics{kept[2 * row], kept[2 * row + 1]}.normal(x[at]);
        sums[1] += dy[at];
    });
}
