// Attention, which never holds more than one tile of scores.
//
// A block owns TILE positions of one head, and passes over the tiles of the other side. For the
// result and for dq it owns queries, and for dk and dv it owns keys, so nothing needs atomics.
// Within a tile of scores, a warp has ROWS of the block's own positions and a lane has one of the
// others.
//
// Every thread of a block takes the same path to each barrier, and a position past the end reads as
// 0.

// TILE and SPAN are also in _kernels/_attention.py.
constexpr int TILE = LANES, ROWS = TILE / WARPS;

// A block keeps so many features of its result in registers. A deeper head takes several blocks.
constexpr int RUNS = 4, SPAN = RUNS * LANES;

// These loops index arrays that must stay in registers.
#define EACH(at, count) _Pragma("unroll") for (int at = 0; at < (count); at++)

// Unrolled whole, this one would make the kernels several times as large.
#define ALONG_TILE(at) _Pragma("unroll 4") for (int at = 0; at < TILE; at++)

// The mask's steps are 0 along the axes over which it is broadcast.
struct Shape {
    Index batch, heads, depth, queries, keys, causal;
    Index sample_step, head_step, query_step, key_step;
};

// The padding puts each element of a column of `other` in its own bank.
struct alignas(16) Tiles {
    real own[TILE][TILE], other[TILE][TILE + 1];
};

// One head of one sample, within an array of shape (batch, positions, heads * depth).
template <typename Item>
struct Head {
    Item* start;
    Index positions, depth, step;
    real factor;

    __device__ bool has(Index position, Index feature) const {
        return position < positions && feature < depth;
    }
    __device__ real read(Index position, Index feature) const {
        return has(position, feature) ? start[position * step + feature] * factor : real(0);
    }
};
typedef Head<const stored> Input;

__device__ inline Index pieces(Index size, int each) { return (size + each - 1) / each; }

// The row of a tile that is this warp's nth.
__device__ inline int row_of(int nth) { return threadIdx.y * ROWS + nth; }

// What one block does: the positions from `first`, and the features from `feature`.
struct Job {
    Shape shape;
    Index feature, first, head, sample;

    __device__ static Index count(const Shape& shape, Index positions) {
        return shape.batch * shape.heads * pieces(positions, TILE) * pieces(shape.depth, SPAN);
    }

    __device__ Job(const Shape& shape, Index positions, Index number) : shape(shape) {
        const Index spans = pieces(shape.depth, SPAN), tiles = pieces(positions, TILE);
        feature = number % spans * SPAN;
        first = number / spans % tiles * TILE;
        head = number / spans / tiles % shape.heads;
        sample = number / spans / tiles / shape.heads;
    }

    template <typename Item>
    __device__ Head<Item> head_of(Item* x, Index positions, real factor = 1) const {
        const Index step = shape.heads * shape.depth;
        Item* start = x + sample * positions * step + head * shape.depth;
        return {start, positions, shape.depth, step, factor};
    }

    // They are scaled as they are read. A compiler could fuse the scaling of a score with what
    // follows it, and a large one would then round differently in the gradient.
    __device__ Input queries_of(const stored* q) const {
        return head_of(q, shape.queries, scale());
    }

    // Where a query lies in an array of shape (batch, heads, queries).
    __device__ Index place_of(Index query) const {
        return (sample * shape.heads + head) * shape.queries + query;
    }

    __device__ bool allows(const bool* mask, Index query, Index key) const {
        if (query >= shape.queries || key >= shape.keys) return false;
        if (shape.causal && key > query) return false;
        const Index start = sample * shape.sample_step + head * shape.head_step;
        return !mask || mask[start + query * shape.query_step + key * shape.key_step];
    }

    // No query of this block attends to a key from here on.
    __device__ Index end_of_keys() const {
        return shape.causal && first + TILE < shape.keys ? first + TILE : shape.keys;
    }

    __device__ real scale() const { return 1 / sqrt(real(shape.depth)); }
};

// The dot products of this warp's rows of `own` with the lane's row of the tile of `other`.
struct Products {
    real of[ROWS] = {};

    __device__ Products(Tiles& tiles, const Job& job, Input own, Input other, Index start) {
        for (Index run = 0; run < own.depth; run += LANES) {
            __syncthreads();
            EACH(nth, ROWS) {
                const int row = row_of(nth);
                tiles.own[row][threadIdx.x] = own.read(job.first + row, run + threadIdx.x);
                tiles.other[row][threadIdx.x] = other.read(start + row, run + threadIdx.x);
            }
            __syncthreads();
            ALONG_TILE(at) {
                const real theirs = tiles.other[threadIdx.x][at];
                EACH(nth, ROWS) of[nth] += tiles.own[row_of(nth)][at] * theirs;
            }
        }
    }
};

// This warp's rows of a result, in which a lane has one feature of each run.
struct Result {
    real of[ROWS][RUNS] = {};

    // Add a weighted sum of the rows of a tile. Each lane gives the weights of one of those rows.
    __device__ void add(
        Tiles& tiles, const Job& job, const real (&weights)[ROWS], Input other, Index start
    ) {
        EACH(run, RUNS) {
            const Index feature = job.feature + run * LANES;
            if (feature >= other.depth) continue;
            __syncthreads();
            EACH(nth, ROWS) {
                const int row = row_of(nth);
                tiles.own[row][threadIdx.x] = weights[nth];
                tiles.other[row][threadIdx.x] = other.read(start + row, feature + threadIdx.x);
            }
            __syncthreads();
            real sums[ROWS] = {};  // Apart from the total, so that a long sum rounds less.
            ALONG_TILE(at) {
                const real theirs = tiles.other[at][threadIdx.x];
                EACH(nth, ROWS) sums[nth] += tiles.own[row_of(nth)][at] * theirs;
            }
            EACH(nth, ROWS) of[nth][run] += sums[nth];
        }
    }

    __device__ void multiply(int nth, real factor) { EACH(run, RUNS) of[nth][run] *= factor; }

    __device__ void write(const Job& job, Head<stored> x) const {
        EACH(nth, ROWS) EACH(run, RUNS) {
            const Index position = job.first + row_of(nth);
            const Index feature = job.feature + run * LANES + threadIdx.x;
            if (x.has(position, feature)) x.start[position * x.step + feature] = of[nth][run];
        }
    }
};

// What to subtract from a query's scores before taking their exponentials.
__device__ inline real shift_for(real peak) { return peak == minus_infinity() ? real(0) : peak; }

// The sums are relative to the greatest score so far, and are scaled down whenever that grows.
KERNEL attention(
    stored* y, real* log_totals, Shape shape, const stored* q, const stored* k, const stored* v,
    const bool* mask
) {
    __shared__ Tiles tiles;
    EACH_JOB(number, Job::count(shape, shape.queries)) {
        const Job job(shape, shape.queries, number);
        const Input queries = job.queries_of(q);
        const Input keys = job.head_of(k, shape.keys), values = job.head_of(v, shape.keys);
        Result result;
        real peaks[ROWS], totals[ROWS] = {};
        EACH(nth, ROWS) peaks[nth] = minus_infinity();
        for (Index start = 0; start < job.end_of_keys(); start += TILE) {
            const Products scores(tiles, job, queries, keys, start);
            real weights[ROWS];
            EACH(nth, ROWS) {
                const bool is_seen = job.allows(mask, job.first + row_of(nth), start + threadIdx.x);
                const real score = is_seen ? scores.of[nth] : minus_infinity();
                const real peak = fmax(peaks[nth], warp_max(score));
                const real decay = exp(peaks[nth] - shift_for(peak));
                peaks[nth] = peak;
                weights[nth] = exp(score - shift_for(peak));
                totals[nth] = totals[nth] * decay + weights[nth];
                result.multiply(nth, decay);
            }
            result.add(tiles, job, weights, values, start);
        }
        EACH(nth, ROWS) {
            const Index query = job.first + row_of(nth);
            const real sum = warp_sum(totals[nth]), total = sum == 0 ? real(1) : sum;
            result.multiply(nth, 1 / total);
            if (threadIdx.x == 0 && job.feature == 0 && query < shape.queries) {
                log_totals[job.place_of(query)] = shift_for(peaks[nth]) + log(total);
            }
        }
        result.write(job, job.head_of(y, shape.queries));
    }
}

// The mean of the cotangents of each query's weights, by those weights, is the product of dy and y.
KERNEL attention_averages(real* averages, Shape shape, const stored* dy, const stored* y) {
    EACH_ROW(row, shape.batch * shape.queries * shape.heads) {
        const Index start = row * shape.depth;
        real total = 0;
        EACH_COLUMN(at, shape.depth) total += dy[start + at] * y[start + at];
        total = warp_sum(total);
        const Index head = row % shape.heads, query = row / shape.heads % shape.queries;
        const Index sample = row / shape.heads / shape.queries;
        const Index place = (sample * shape.heads + head) * shape.queries + query;
        if (threadIdx.x == 0) averages[place] = total;
    }
}

#define GRADIENT_PARAMETERS                                                            \
    Shape shape, const stored *dy, const stored *q, const stored *k, const stored *v, \
        const bool *mask, const real *log_totals, const real *averages

// A weight, found again, and the cotangent of its score.
struct Weight {
    real value = 0, dscore = 0;

    __device__ Weight(
        const Job& job, const bool* mask, const real* log_totals, const real* averages, Index query,
        Index key, real score, real dweight
    ) {
        if (!job.allows(mask, query, key)) return;
        value = exp(score - log_totals[job.place_of(query)]);
        dscore = value * (dweight - averages[job.place_of(query)]);
    }
};

KERNEL attention_query_gradient(stored* dq, GRADIENT_PARAMETERS) {
    __shared__ Tiles tiles;
    EACH_JOB(number, Job::count(shape, shape.queries)) {
        const Job job(shape, shape.queries, number);
        const Input queries = job.queries_of(q), dout = job.head_of(dy, shape.queries);
        const Input keys = job.head_of(k, shape.keys), values = job.head_of(v, shape.keys);
        Result dqueries;
        for (Index start = 0; start < job.end_of_keys(); start += TILE) {
            const Products scores(tiles, job, queries, keys, start);
            const Products dweights(tiles, job, dout, values, start);
            real dscores[ROWS];
            EACH(nth, ROWS) {
                const Index query = job.first + row_of(nth), key = start + threadIdx.x;
                const Weight weight(
                    job, mask, log_totals, averages, query, key, scores.of[nth], dweights.of[nth]
                );
                dscores[nth] = weight.dscore * job.scale();
            }
            dqueries.add(tiles, job, dscores, keys, start);
        }
        dqueries.write(job, job.head_of(dq, shape.queries));
    }
}

KERNEL attention_key_gradient(stored* dk, stored* dv, GRADIENT_PARAMETERS) {
    __shared__ Tiles tiles;
    EACH_JOB(number, Job::count(shape, shape.keys)) {
        const Job job(shape, shape.keys, number);
        const Input queries = job.queries_of(q), dout = job.head_of(dy, shape.queries);
        const Input keys = job.head_of(k, shape.keys), values = job.head_of(v, shape.keys);
        Result dkeys, dvalues;
        for (Index start = shape.causal ? job.first : 0; start < shape.queries; start += TILE) {
            const Products scores(tiles, job, keys, queries, start);
            const Products dweights(tiles, job, values, dout, start);
            real weights[ROWS], dscores[ROWS];
            EACH(nth, ROWS) {
                const Index key = job.first + row_of(nth), query = start + threadIdx.x;
                const Weight weight(
                    job, mask, log_totals, averages, query, key, scores.of[nth], dweights.of[nth]
                );
                weights[nth] = weight.value;
                dscores[nth] = weight.dscore;
            }
            dkeys.add(tiles, job, dscores, queries, start);
            dvalues.add(tiles, job, weights, dout, start);
        }
        dkeys.write(job, job.head_of(dk, shape.keys));
        dvalues.write(job, job.head_of(dv, shape.keys));
    }
}
