// Sliding windows: pooling, convolution in narrow groups, and the gather and scatter around the
// products of any other convolution.
//
// No two threads write one element, so nothing needs atomics. Arrays have fewer than 2^31
// elements, since a card divides 32-bit integers far faster than 64-bit ones.

// There are always three spatial axes, of which the first may have size 1.
struct Geometry {
    int sizes[3], places[3], window[3], stride[3], before[3], dilation[3], channels;

    __device__ int taps() const { return window[0] * window[1] * window[2]; }
};

// A position in an array of shape (batch, *extents), found from its flat index.
struct Point {
    int sample, at[3];

    __device__ Point(int flat, const int* extents) {
        for (int axis = 2; axis >= 0; axis--) {
            at[axis] = flat % extents[axis];
            flat /= extents[axis];
        }
        sample = flat;
    }
};

// The flat pixel that a tap of the window at `place` sees, or -1 for padding.
__device__ inline int pixel_seen(const Geometry& g, const Point& place, int tap) {
    const Point offset(tap, g.window);
    int pixel = place.sample;
    for (int axis = 0; axis < 3; axis++) {
        const int at =
            place.at[axis] * g.stride[axis] + offset.at[axis] * g.dilation[axis] - g.before[axis];
        if (at < 0 || at >= g.sizes[axis]) return -1;
        pixel = pixel * g.sizes[axis] + at;
    }
    return pixel;
}

// The place along one axis at which the window's element `offset` sees `pixel`, or -1 for none.
__device__ inline int place_seeing(const Geometry& g, const Point& pixel, int axis, int offset) {
    const int start = pixel.at[axis] + g.before[axis] - offset * g.dilation[axis];
    const int place = start / g.stride[axis];
    return start >= 0 && place * g.stride[axis] == start && place < g.places[axis] ? place : -1;
}

// Sum `term(place, tap)` over every flat place and tap that sees a flat pixel.
template <typename Term>
__device__ real sum_over_viewers(const Geometry& g, int flat_pixel, Term term) {
    const Point pixel(flat_pixel, g.sizes);
    real total = 0;
    for (int i = 0; i < g.window[0]; i++) {
        const int plane = place_seeing(g, pixel, 0, i);
        for (int j = 0; plane >= 0 && j < g.window[1]; j++) {
            const int row = place_seeing(g, pixel, 1, j);
            for (int k = 0; row >= 0 && k < g.window[2]; k++) {
                const int column = place_seeing(g, pixel, 2, k);
                if (column < 0) continue;
                const int line = (pixel.sample * g.places[0] + plane) * g.places[1] + row;
                total += term(line * g.places[2] + column, (i * g.window[1] + j) * g.window[2] + k);
            }
        }
    }
    return total;
}

// `patches` is (groups, batch * places, taps, width), where `width` is the channels of a group.
KERNEL gather_patches(stored* patches, Index size, Geometry g, const stored* x, Index groups) {
    const int width = g.channels / groups, of_group = size / groups;
    EACH_ELEMENT(at, size) {
        const int channel = int(at) / of_group * width + int(at) % width;
        const int view = int(at) % of_group / width;
        const int pixel = pixel_seen(g, Point(view / g.taps(), g.places), view % g.taps());
        patches[at] = pixel < 0 ? real(0) : real(x[pixel * g.channels + channel]);
    }
}

KERNEL scatter_patches(
    stored* dx, Index size, Geometry g, const stored* patches, Index groups, Index of_group
) {
    const int width = g.channels / groups;
    EACH_ELEMENT(at, size) {
        const int channel = int(at) % g.channels;
        const stored* own = patches + channel / width * of_group + channel % width;
        dx[at] = sum_over_viewers(g, int(at) / g.channels, [&](int place, int tap) {
            return own[(place * g.taps() + tap) * width];
        });
    }
}

// The channels of a convolution, whose weight is (taps, inputs, outputs).
struct Groups {
    int inputs, outputs, outputs_of_one;  // `inputs` counts those of one group.

    __device__ Groups(const Geometry& g, Index groups, Index outputs)
        : inputs(g.channels / groups), outputs(outputs), outputs_of_one(outputs / groups) {}

    __device__ int first_input(int output) const { return output / outputs_of_one * inputs; }
    __device__ int weight_at(int tap, int input, int output) const {
        return (tap * inputs + input) * outputs + output;
    }
};

KERNEL direct_conv(
    stored* z, Index size, Geometry g, const stored* x, const stored* weight, Index count,
    Index outputs
) {
    const Groups groups(g, count, outputs);
    EACH_ELEMENT(at, size) {
        const int output = int(at) % groups.outputs;
        const Point place(int(at) / groups.outputs, g.places);
        real total = 0;
        for (int tap = 0; tap < g.taps(); tap++) {
            const int pixel = pixel_seen(g, place, tap);
            if (pixel < 0) continue;
            const stored* seen = x + pixel * g.channels + groups.first_input(output);
            for (int input = 0; input < groups.inputs; input++) {
                total += seen[input] * weight[groups.weight_at(tap, input, output)];
            }
        }
        z[at] = total;
    }
}

KERNEL direct_conv_input_gradient(
    stored* dx, Index size, Geometry g, const stored* dz, const stored* weight, Index count,
    Index outputs
) {
    const Groups groups(g, count, outputs);
    EACH_ELEMENT(at, size) {
        const int channel = int(at) % g.channels, input = channel % groups.inputs;
        const int first = channel / groups.inputs * groups.outputs_of_one;
        dx[at] = sum_over_viewers(g, int(at) / g.channels, [&](int place, int tap) {
            const stored* cotangents = dz + place * groups.outputs;
            real total = 0;
            for (int output = first; output < first + groups.outputs_of_one; output++) {
                total += cotangents[output] * weight[groups.weight_at(tap, input, output)];
            }
            return total;
        });
    }
}

// There is a row for each flat place, and a column for each element of the weight.
KERNEL direct_conv_weight_gradient(
    real* parts, Index rows, Index columns, Geometry g, const stored* dz, const stored* x,
    Index count, Index outputs
) {
    const Groups groups(g, count, outputs);
    sum_columns<1>(parts, rows, columns, 1, [&](int place, int column, Sum* sums) {
        const int output = column % groups.outputs, line = column / groups.outputs;
        const int pixel = pixel_seen(g, Point(place, g.places), line / groups.inputs);
        if (pixel < 0) return;
        const int channel = groups.first_input(output) + line % groups.inputs;
        sums[0] += dz[place * groups.outputs + output] * x[pixel * g.channels + channel];
    });
}

// The first of equal values is chosen, but the last NaN. `chosen` may be null.
KERNEL max_pool(stored* y, Index size, Geometry g, const stored* x, unsigned char* chosen) {
    EACH_ELEMENT(at, size) {
        const int channel = int(at) % g.channels;
        const Point place(int(at) / g.channels, g.places);
        real best = minus_infinity();
        int best_tap = -1;
        for (int tap = 0; tap < g.taps(); tap++) {
            const int pixel = pixel_seen(g, place, tap);
            if (pixel < 0) continue;
            const real value = x[pixel * g.channels + channel];
            if (best_tap < 0 || value > best || value != value) {
                best = value;
                best_tap = tap;
            }
        }
        y[at] = best;
        if (chosen) chosen[at] = best_tap;
    }
}

KERNEL max_pool_gradient(
    stored* dx, Index size, Geometry g, const stored* dy, const unsigned char* chosen
) {
    EACH_ELEMENT(at, size) {
        const int channel = int(at) % g.channels;
        dx[at] = sum_over_viewers(g, int(at) / g.channels, [&](int place, int tap) {
            const int output = place * g.channels + channel;
            return chosen[output] == tap ? real(dy[output]) : real(0);
        });
    }
}

KERNEL mean_pool(stored* y, Index size, Geometry g, const stored* x) {
    EACH_ELEMENT(at, size) {
        const int channel = int(at) % g.channels;
        const Point place(int(at) / g.channels, g.places);
        Sum total;
        for (int tap = 0; tap < g.taps(); tap++) {
            const int pixel = pixel_seen(g, place, tap);
            if (pixel >= 0) total += x[pixel * g.channels + channel];
        }
        y[at] = total / g.taps();
    }
}

KERNEL mean_pool_gradient(stored* dx, Index size, Geometry g, const stored* dy) {
    EACH_ELEMENT(at, size) {
        const int channel = int(at) % g.channels;
        const real total = sum_over_viewers(g, int(at) / g.channels, [&](int place, int) {
            return dy[place * g.channels + channel];
        });
        dx[at] = total / g.taps();
    }
}
