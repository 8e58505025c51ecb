// The step of an optimiser over many leaves in one launch.

// These two are also in _kernels/_optimisers.py.
constexpr int MOST_LEAVES = 64;
constexpr int CHUNK = 2048;  // The elements that one block updates.

// A leaf's blocks come just before its `end_block`. Momentum has no `square`.
struct Leaf {
    Index end_block, size;
    real *x, *dx, *mean, *square;
};

// It fits in the 4 KB that any card allows for a kernel's arguments.
struct Leaves {
    Leaf leaf[MOST_LEAVES];
};

template <typename Update>
__device__ void update_chunk(const Leaves& leaves, Update update) {
    int which = 0;
    while (leaves.leaf[which].end_block <= blockIdx.x) which++;
    const Leaf leaf = leaves.leaf[which];
    const Index start = (leaf.end_block - 1 - blockIdx.x) * CHUNK;
    for (Index at = start + threadIdx.x; at < start + CHUNK && at < leaf.size; at += blockDim.x) {
        update(leaf, at);
    }
}

__device__ inline void adam(
    const Leaves& leaves, double size, double beta1, double beta2, double eps, double shrink
) {
    const real rest1 = 1 - beta1, rest2 = 1 - beta2;  // Subtracted before they are rounded.
    update_chunk(leaves, [=](const Leaf& leaf, Index at) {
        const real dx = leaf.dx[at];
        const real mean = leaf.mean[at] = real(beta1) * leaf.mean[at] + rest1 * dx;
        const real square = leaf.square[at] = real(beta2) * leaf.square[at] + rest2 * dx * dx;
        leaf.x[at] = leaf.x[at] * real(shrink) - real(size) * mean / (sqrt(square) + real(eps));
    });
}

__device__ inline void descend(const Leaves& leaves, double lr, double momentum, Index nesterov) {
    update_chunk(leaves, [=](const Leaf& leaf, Index at) {
        const real dx = leaf.dx[at];
        const real velocity = leaf.mean[at] = real(momentum) * leaf.mean[at] + dx;
        leaf.x[at] -= real(lr) * (nesterov ? dx + real(momentum) * velocity : velocity);
    });
}

KERNEL adam_step(Leaves leaves, double size, double beta1, double beta2, double eps, double shrink) {
    adam(leaves, size, beta1, beta2, eps, shrink);
}

KERNEL momentum_step(Leaves leaves, double lr, double momentum, Index nesterov) {
    descend(leaves, lr, momentum, nesterov);
}

// In a queued step, all that changes from one step to the next is read from the card's memory.

// Powers in double precision are slow, so one thread finds Adam's size, eps and shrink for all.
KERNEL adam_factors(
    double* factors, const double* lr, const double* t, double beta1, double beta2, double eps,
    double weight_decay
) {
    const double correction = sqrt(1 - pow(beta2, *t));
    factors[0] = *lr * correction / (1 - pow(beta1, *t));
    factors[1] = eps * correction;
    factors[2] = 1 - *lr * weight_decay;
}

KERNEL queued_adam_step(
    Leaves leaves, const bool* allowed, const double* factors, double beta1, double beta2
) {
    if (*allowed) adam(leaves, factors[0], beta1, beta2, factors[1], factors[2]);
}

KERNEL queued_momentum_step(
    Leaves leaves, const bool* allowed, const double* lr, double momentum, Index nesterov
) {
    if (*allowed) descend(leaves, *lr, momentum, nesterov);
}
