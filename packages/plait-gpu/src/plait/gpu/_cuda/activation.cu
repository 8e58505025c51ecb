// Activations, alone and with the bias of a product.

KERNEL activation(stored* y, const stored* x, Index size, Index name) {
    EACH_ELEMENT(at, size) y[at] = activate(x[at], name);
}

KERNEL activation_gradient(
    stored* dx, const stored* dy, const stored* seen, Index size, Index name
) {
    EACH_ELEMENT(at, size) dx[at] = pull_back(dy[at], seen[at], name);
}

// Add the bias, if any, to `z` in place. Where `y` is `z` itself, the activation replaces the sum.
KERNEL bias_activation(
    stored* y, stored* z, const stored* bias, Index size, Index columns, Index name
) {
    EACH_ELEMENT(at, size) {
        const real sum = z[at] + or_zero(bias, at % columns);
        if (y != z) z[at] = sum;
        y[at] = activate(sum, name);
    }
}

// For the identity, `dz` and `seen` are null.
KERNEL bias_activation_gradient(
    real* parts, Index rows, Index columns, stored* dz, const stored* dy, const stored* seen,
    Index name
) {
    sum_columns<1>(parts, rows, columns, 1, [=](Index row, Index column, Sum* sums) {
        const Index at = row * columns + column;
        real cotangent = dy[at];
        if (dz) dz[at] = cotangent = pull_back(cotangent, seen[at], name);
        sums[0] += cotangent;
    });
}
