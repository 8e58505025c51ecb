// Activations, alone and with the bias of a product.

KERNEL activation(real* y, const real* x, Index size, Index name) {
    EACH_ELEMENT(at, size) y[at] = activate(x[at], name);
}

KERNEL activation_gradient(real* dx, const real* dy, const real* seen, Index size, Index name) {
    EACH_ELEMENT(at, size) dx[at] = pull_back(dy[at], seen[at], name);
}

// Add the bias, if any, to `z` in place. Where `y` is `z` itself, the activation replaces the sum.
KERNEL bias_activation(real* y, real* z, const real* bias, Index size, Index columns, Index name) {
    EACH_ELEMENT(at, size) {
        const real sum = bias ? z[at] + bias[at % columns] : z[at];
        if (y != z) z[at] = sum;
        y[at] = activate(sum, name);
    }
}

// For the identity, `dz` and `seen` are null.
KERNEL bias_activation_gradient(
    real* parts, Index rows, Index columns, real* dz, const real* dy, const real* seen, Index name
) {
    sum_columns<1>(parts, rows, columns, 1, [=](Index row, Index column, Sum* sums) {
        const Index at = row * columns + column;
        real cotangent = dy[at];
        if (dz) dz[at] = cotangent = pull_back(cotangent, seen[at], name);
        sums[0] += cotangent;
    });
}
