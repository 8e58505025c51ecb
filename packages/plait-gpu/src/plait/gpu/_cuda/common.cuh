// What every file of kernels starts with. Arrays are contiguous.
//
// `stored` is the dtype of a launch. `real` is that of its arithmetic and of the sums and
// statistics that it keeps: double for double, and otherwise float.

typedef long long Index;

#define KERNEL extern "C" __global__ void

// These two are also in _launch.py.
[[maybe_unused]] constexpr int LANES = 32, WARPS = 8;

// A loop that shares out elements among all the threads of the grid.
#define EACH_ELEMENT(at, size)                                                \
    for (Index at = Index(blockIdx.x) * blockDim.x + threadIdx.x; at < (size); \
         at += Index(gridDim.x) * blockDim.x)

// Two loops that share out rows among the warps, and a row's columns among the warp's lanes.
#define EACH_ROW(row, rows) \
    for (Index row = Index(blockIdx.x) * WARPS + threadIdx.y; row < (rows); \
         row += Index(gridDim.x) * WARPS)
#define EACH_COLUMN(column, columns) \
    for (Index column = threadIdx.x; column < (columns); column += LANES)

// A loop that shares out jobs among the blocks, so that its body may hold barriers.
#define EACH_JOB(job, jobs) for (Index job = blockIdx.x; job < (jobs); job += gridDim.x)

__device__ inline real minus_infinity() { return __uint_as_float(0xff800000); }

// An element of an array that may be null, as an absent bias is.
__device__ inline real or_zero(const stored* x, Index at) { return x ? real(x[at]) : real(0); }

// A running total that keeps what rounding loses, so that a long sum of floats does not drift.
struct Sum {
    real total = 0, lost = 0;

    __device__ void operator+=(real term) {
        const real recent = lost + term, grown = total + recent;
        lost = grown - grown == 0 ? recent - (grown - total) : real(0);  // Only if it is finite.
        total = grown;
    }

    __device__ operator real() const { return total; }
};

// Every lane of a warp must call these, and every lane gets the result.
__device__ inline real warp_sum(real x) {
    for (int gap = LANES / 2; gap; gap /= 2) x += __shfl_xor_sync(0xffffffff, x, gap);
    return x;
}

__device__ inline real warp_max(real x) {
    for (int gap = LANES / 2; gap; gap /= 2) x = fmax(x, __shfl_xor_sync(0xffffffff, x, gap));
    return x;
}

// Sum COUNT terms down each column of a matrix, and multiply the sums by `factor`.
//
// `add(row, column, sums)` adds one element's terms. A block takes LANES columns and a share of the
// rows, and writes to `parts[blockIdx.y][term][column]`. There are no atomics, so that the same
// input always gives the same bits.
template <int COUNT, typename Add>
__device__ void sum_columns(real* parts, Index rows, Index columns, real factor, Add add) {
    __shared__ real shared[COUNT][WARPS][LANES];
    const Index column = Index(blockIdx.x) * LANES + threadIdx.x;
    Sum sums[COUNT];
    if (column < columns) {
        const Index step = Index(gridDim.y) * WARPS;
        for (Index row = blockIdx.y * WARPS + threadIdx.y; row < rows; row += step) {
            add(row, column, sums);
        }
    }
    for (int term = 0; term < COUNT; term++) shared[term][threadIdx.y][threadIdx.x] = sums[term];
    __syncthreads();
    if (threadIdx.y < COUNT && column < columns) {
        real total = 0;
        for (int warp = 0; warp < WARPS; warp++) total += shared[threadIdx.y][warp][threadIdx.x];
        parts[(Index(blockIdx.y) * COUNT + threadIdx.y) * columns + column] = total * factor;
    }
}

// What the expressions of activations call. Unlike fmax and fmin, the first two keep a NaN.
__device__ inline real maximum(real x, real floor) { return x < floor ? floor : x; }
__device__ inline real minimum(real x, real ceiling) { return x > ceiling ? ceiling : x; }
__device__ inline real where(bool test, real chosen, real other) { return test ? chosen : other; }
__device__ inline real logistic(real x) { return 1 / (1 + exp(-x)); }
__device__ inline real normal_cdf(real x) { return erfc(x * real(-0.7071067811865476)) / 2; }
