// Normalising channels. For a batch norm they are the columns of a matrix, normalised over its
// rows.

KERNEL channel_mean(real* parts, Index rows, Index columns, const stored* x) {
    sum_columns<1>(parts, rows, columns, real(1) / rows, [=](Index row, Index column, Sum* sums) {
        sums[0] += x[row * columns + column];
    });
}

// A second pass, since the mean of the squares would cancel where the mean is large.
KERNEL channel_variance(
    real* parts, Index rows, Index columns, const stored* x, const real* mean
) {
    sum_columns<1>(parts, rows, columns, real(1) / rows, [=](Index row, Index column, Sum* sums) {
        const real centred = x[row * columns + column] - mean[column];
        sums[0] += centred * centred;
    });
}

#define CHANNEL_PARAMETERS \
    const real *mean, const real *variance, const stored *scale, const stored *bias, \
        double eps, Index activation
#define CHANNEL_ARGUMENTS mean, variance, scale, bias, eps, activation

// One element on its way through the layer.
struct Element {
    real inverse_spread, normal, z;
    Index name;

    __device__ Element(real x, Index statistic, Index channel, CHANNEL_PARAMETERS) {
        name = activation;
        inverse_spread = rsqrt(variance[statistic] + real(eps));
        normal = (x - mean[statistic]) * inverse_spread;
        z = normal * scale[channel] + or_zero(bias, channel);
    }

    __device__ real dz(real dy) const {
        return pull_back(dy, needs_input(name) ? z : activate(z, name), name);
    }

    // Add its terms to the cotangents of the scale and of the bias.
    __device__ void add_to(Sum* sums, real dy) const {
        const real cotangent = dz(dy);
        sums[0] += cotangent * normal;
        sums[1] += cotangent;
    }
};

KERNEL batch_norm(stored* y, const stored* x, Index size, Index columns, CHANNEL_PARAMETERS) {
    EACH_ELEMENT(at, size) {
        const Index column = at % columns;
        y[at] = activate(Element(x[at], column, column, CHANNEL_ARGUMENTS).z, activation);
    }
}

// The two sums are the cotangents of the scale and of the bias.
KERNEL batch_norm_sums(
    real* parts, Index rows, Index columns, const stored* dy, const stored* x, CHANNEL_PARAMETERS
) {
    sum_columns<2>(parts, rows, columns, 1, [=](Index row, Index column, Sum* sums) {
        const Index at = row * columns + column;
        Element(x[at], column, column, CHANNEL_ARGUMENTS).add_to(sums, dy[at]);
    });
}

// `sums` is null where the statistics do not depend on `x`.
KERNEL batch_norm_gradient(
    stored* dx, Index size, Index columns, const real* sums, const stored* dy, const stored* x,
    CHANNEL_PARAMETERS
) {
    const real share = real(1) / (size / columns);
    EACH_ELEMENT(at, size) {
        const Index column = at % columns;
        const Element element(x[at], column, column, CHANNEL_ARGUMENTS);
        real dz = element.dz(dy[at]);
        if (sums) dz -= (element.normal * sums[column] + sums[columns + column]) * share;
        dx[at] = dz * scale[column] * element.inverse_spread;
    }
}

// For a group norm, `x` is (batch, places, channels) and its statistics are (batch, channels). Sums
// over the places take it as a matrix with a row for each place, and a column for each statistic.
__device__ inline Index element_of(Index place, Index statistic, Index places, Index channels) {
    return (statistic / channels * places + place) * channels + statistic % channels;
}

__device__ inline Index statistic_of(Index at, Index places, Index channels) {
    return at / (places * channels) * channels + at % channels;
}

// The mean over the places of `x`, or if there is a `mean`, of the square of its distance from
// that.
KERNEL place_means(
    real* parts, Index rows, Index columns, Index channels, const stored* x, const real* mean
) {
    sum_columns<1>(parts, rows, columns, real(1) / rows, [=](Index row, Index column, Sum* sums) {
        const real value = x[element_of(row, column, rows, channels)];
        sums[0] += mean ? (value - mean[column]) * (value - mean[column]) : value;
    });
}

// Give each channel the mean of its group, which is a row of `width`. `scale` may be null.
KERNEL group_means(
    real* means, const real* x, Index rows, Index width, Index channels, const stored* scale
) {
    EACH_ROW(row, rows) {
        const Index start = row * width;
        Sum sum;
        EACH_COLUMN(at, width) {
            sum += x[start + at] * (scale ? real(scale[(start + at) % channels]) : real(1));
        }
        const real mean = warp_sum(sum) / width;
        EACH_COLUMN(at, width) means[start + at] = mean;
    }
}

KERNEL group_norm(
    stored* y, const stored* x, Index size, Index places, Index channels, CHANNEL_PARAMETERS
) {
    EACH_ELEMENT(at, size) {
        const Index statistic = statistic_of(at, places, channels);
        y[at] = activate(Element(x[at], statistic, at % channels, CHANNEL_ARGUMENTS).z, activation);
    }
}

// The two sums are each sample's share of the cotangents of the scale and of the bias.
KERNEL group_norm_sums(
    real* parts, Index rows, Index columns, Index channels, const stored* dy, const stored* x,
    CHANNEL_PARAMETERS
) {
    sum_columns<2>(parts, rows, columns, 1, [=](Index row, Index column, Sum* sums) {
        const Index at = element_of(row, column, rows, channels);
        Element(x[at], column, column % channels, CHANNEL_ARGUMENTS).add_to(sums, dy[at]);
    });
}

// `pooled` holds the `group_means` of those two sums, times the scale.
KERNEL group_norm_gradient(
    stored* dx, Index size, Index places, const real* pooled, Index channels, const stored* dy,
    const stored* x, CHANNEL_PARAMETERS
) {
    const real* of_bias = pooled + size / places;
    EACH_ELEMENT(at, size) {
        const Index statistic = statistic_of(at, places, channels), channel = at % channels;
        const Element element(x[at], statistic, channel, CHANNEL_ARGUMENTS);
        const real shared = (element.normal * pooled[statistic] + of_bias[statistic]) / places;
        dx[at] = (element.dz(dy[at]) * scale[channel] - shared) * element.inverse_spread;
    }
}
