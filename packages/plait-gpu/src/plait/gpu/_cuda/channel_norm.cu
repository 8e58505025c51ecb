// Normalising each column of a matrix, which is a channel, over the rows.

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
    real normal, gain, z;
    Index name;

    __device__ Element(real x, Index channel, CHANNEL_PARAMETERS) : name(activation) {
        const real inverse_spread = rsqrt(variance[channel] + real(eps));
        normal = (x - mean[channel]) * inverse_spread;
        gain = scale[channel] * inverse_spread;
        z = normal * scale[channel] + or_zero(bias, channel);
    }

    __device__ real dz(real dy) const {
        return pull_back(dy, needs_input(name) ? z : activate(z, name), name);
    }
};

KERNEL batch_norm(stored* y, const stored* x, Index size, Index columns, CHANNEL_PARAMETERS) {
    EACH_ELEMENT(at, size) {
        y[at] = activate(Element(x[at], at % columns, CHANNEL_ARGUMENTS).z, activation);
    }
}

// The two sums are the cotangents of the scale and of the bias.
KERNEL batch_norm_sums(
    real* parts, Index rows, Index columns, const stored* dy, const stored* x, CHANNEL_PARAMETERS
) {
    sum_columns<2>(parts, rows, columns, 1, [=](Index row, Index column, Sum* sums) {
        const Index at = row * columns + column;
        const Element element(x[at], column, CHANNEL_ARGUMENTS);
        const real dz = element.dz(dy[at]);
        sums[0] += dz * element.normal;
        sums[1] += dz;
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
        const Element element(x[at], column, CHANNEL_ARGUMENTS);
        real dz = element.dz(dy[at]);
        if (sums) dz -= (element.normal * sums[column] + sums[columns + column]) * share;
        dx[at] = dz * element.gain;
    }
}
