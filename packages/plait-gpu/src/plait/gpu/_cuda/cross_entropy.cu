// Softmax with the cross-entropy against integer labels.
//
// A label is only ever compared, never used as an index, since its check may not have been read yet.

// The greatest logit gives 0 even if it is infinite.
__device__ inline real shifted(real logit, real greatest) {
    return logit == greatest ? real(0) : logit - greatest;
}

KERNEL cross_entropy(
    stored* losses, stored* probabilities, const stored* logits, const Index* labels, Index rows,
    Index classes
) {
    EACH_ROW(row, rows) {
        const stored* scores = logits + row * classes;
        real greatest = minus_infinity(), of_label = 0;
        Sum powers;
        EACH_COLUMN(column, classes) greatest = fmax(greatest, real(scores[column]));
        greatest = warp_max(greatest);
        EACH_COLUMN(column, classes) {
            const real z = shifted(scores[column], greatest);
            powers += exp(z);
            if (column == labels[row]) of_label = z;
        }
        const real total = warp_sum(powers);
        of_label = warp_sum(of_label);
        EACH_COLUMN(column, classes) {
            probabilities[row * classes + column] = exp(shifted(scores[column], greatest)) / total;
        }
        if (threadIdx.x == 0) losses[row] = log(total) - of_label;
    }
}

// `step` is 1 for a cotangent for each row, and 0 for one that serves them all.
KERNEL cross_entropy_gradient(
    stored* dlogits, const stored* dlosses, Index step, const stored* probabilities,
    const Index* labels, Index rows, Index classes
) {
    EACH_ROW(row, rows) EACH_COLUMN(column, classes) {
        const Index at = row * classes + column;
        const real dloss = dlosses[row * step];
        const real slope = probabilities[at] - real(column == labels[row]);
        dlogits[at] = dloss == 0 ? real(0) : slope * dloss;  // An ignored row may hold NaN.
    }
}
