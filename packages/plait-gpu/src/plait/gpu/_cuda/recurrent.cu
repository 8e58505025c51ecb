// One step of a recurrence, or of its gradient: all that lies between two products by cuBLAS.
//
// A thread has one hidden unit of one sample. `h`, `c`, `dh` and `dc` are (batch, hidden). They
// carry the recurrence, and a thread replaces only its own element. `driven` is the input's product
// for every step, and `fed` is the state's for this one. A gradient writes the cotangent of `fed`
// twice: into the whole sequence, and alone in `dfed` for the next product.

#define STEP_PARAMETERS Index batch, Index steps, Index hidden, Index step

// Where a unit lies in arrays whose last axis has `parts` runs of `hidden`.
struct Unit {
    Index at, sample, steps, hidden, step;

    __device__ Index in_bias(int part) const { return part * hidden + at - sample * hidden; }
    __device__ Index in_step(int part, int parts) const {
        return sample * parts * hidden + in_bias(part);
    }
    __device__ Index in_sequence(int part = 0, int parts = 1) const {
        return (sample * steps + step) * parts * hidden + in_bias(part);
    }

    // The state before this step.
    __device__ real earlier(const stored* start, const stored* states) const {
        return step ? states[in_sequence() - hidden] : start[at];
    }

    __device__ real input(const stored* driven, const stored* bias, int part, int parts) const {
        return driven[in_sequence(part, parts)] + or_zero(bias, in_bias(part));
    }

    __device__ void write(stored* sequence, stored* alone, int part, int parts, real x) const {
        sequence[in_sequence(part, parts)] = x;
        alone[in_step(part, parts)] = x;
    }
};

// The four values of a unit that the gradient of an LSTM or a GRU needs.
struct Gates {
    real first, second, third, fourth;

    __device__ static Gates read(const Unit& unit, const stored* gates) {
        const stored* own = gates + unit.in_sequence(0, 4);
        return {own[0], own[unit.hidden], own[2 * unit.hidden], own[3 * unit.hidden]};
    }

    __device__ void write(const Unit& unit, stored* gates) const {
        stored* own = gates + unit.in_sequence(0, 4);
        own[0] = first;
        own[unit.hidden] = second;
        own[2 * unit.hidden] = third;
        own[3 * unit.hidden] = fourth;
    }
};

KERNEL rnn_step(
    STEP_PARAMETERS, stored* h, const stored* fed, const stored* driven, const stored* bias,
    stored* hs, Index activation
) {
    EACH_ELEMENT(at, batch * hidden) {
        const Unit unit{at, at / hidden, steps, hidden, step};
        const real sum = unit.input(driven, bias, 0, 1) + fed[at];
        unit.write(hs, h, 0, 1, activate(sum, activation));
    }
}

KERNEL rnn_step_gradient(
    STEP_PARAMETERS, stored* dfed, const stored* dh, const stored* dhs, stored* dz,
    const stored* hs, Index activation
) {
    EACH_ELEMENT(at, batch * hidden) {
        const Unit unit{at, at / hidden, steps, hidden, step};
        const real dout = dh[at] + dhs[unit.in_sequence()];
        unit.write(dz, dfed, 0, 1, pull_back_output(dout, hs[unit.in_sequence()], activation));
    }
}

// `gates` may be null.
KERNEL lstm_step(
    STEP_PARAMETERS, stored* h, const stored* fed, const stored* driven, const stored* bias,
    stored* hs, stored* c, stored* cs, stored* gates
) {
    EACH_ELEMENT(at, batch * hidden) {
        const Unit unit{at, at / hidden, steps, hidden, step};
        const auto sum = [&](int part) {
            return unit.input(driven, bias, part, 4) + fed[unit.in_step(part, 4)];
        };
        const real i = logistic(sum(0)), f = logistic(sum(1));
        const real g = tanh(sum(2)), o = logistic(sum(3));
        const real cell = f * c[at] + i * g;
        unit.write(cs, c, 0, 1, cell);
        unit.write(hs, h, 0, 1, o * tanh(cell));
        if (gates) Gates{i, f, g, o}.write(unit, gates);
    }
}

// `dcs` may be null.
KERNEL lstm_step_gradient(
    STEP_PARAMETERS, stored* dfed, const stored* dh, const stored* dhs, stored* dz, real* dc,
    const stored* dcs, const stored* start, const stored* cs, const stored* gates
) {
    EACH_ELEMENT(at, batch * hidden) {
        const Unit unit{at, at / hidden, steps, hidden, step};
        const auto [i, f, g, o] = Gates::read(unit, gates);
        const Index now = unit.in_sequence();
        const real squashed = tanh(real(cs[now])), dout = dh[at] + dhs[now];
        const real dcell = dc[at] + dout * o * (1 - squashed * squashed) + or_zero(dcs, now);
        unit.write(dz, dfed, 0, 4, dcell * g * i * (1 - i));
        unit.write(dz, dfed, 1, 4, dcell * unit.earlier(start, cs) * f * (1 - f));
        unit.write(dz, dfed, 2, 4, dcell * i * (1 - g * g));
        unit.write(dz, dfed, 3, 4, dout * squashed * o * (1 - o));
        dc[at] = dcell * f;
    }
}

// `gates` may be null.
KERNEL gru_step(
    STEP_PARAMETERS, stored* h, const stored* fed, const stored* driven, const stored* bias,
    stored* hs, const stored* candidate_bias, stored* gates
) {
    EACH_ELEMENT(at, batch * hidden) {
        const Unit unit{at, at / hidden, steps, hidden, step};
        const real r = logistic(unit.input(driven, bias, 0, 3) + fed[unit.in_step(0, 3)]);
        const real u = logistic(unit.input(driven, bias, 1, 3) + fed[unit.in_step(1, 3)]);
        const real m = fed[unit.in_step(2, 3)] + or_zero(candidate_bias, unit.in_bias(0));
        const real n = tanh(unit.input(driven, bias, 2, 3) + r * m);
        unit.write(hs, h, 0, 1, n + u * (h[at] - n));
        if (gates) Gates{r, u, n, m}.write(unit, gates);
    }
}

// `dh` is what reaches the state through the product, and `dkept` what reaches it directly.
KERNEL gru_step_gradient(
    STEP_PARAMETERS, stored* dfed, const stored* dh, const stored* dhs, stored* db, stored* da,
    real* dkept, const stored* start, const stored* hs, const stored* gates
) {
    EACH_ELEMENT(at, batch * hidden) {
        const Unit unit{at, at / hidden, steps, hidden, step};
        const auto [r, u, n, m] = Gates::read(unit, gates);
        const real dout = dkept[at] + dh[at] + dhs[unit.in_sequence()];
        const real dn = dout * (1 - u) * (1 - n * n);
        const real dr = dn * m * r * (1 - r);
        const real du = dout * (unit.earlier(start, hs) - n) * u * (1 - u);
        da[unit.in_sequence(0, 3)] = dr;
        da[unit.in_sequence(1, 3)] = du;
        da[unit.in_sequence(2, 3)] = dn;
        unit.write(db, dfed, 0, 3, dr);
        unit.write(db, dfed, 1, 3, du);
        unit.write(db, dfed, 2, 3, dn * r);
        dkept[at] = dout * u;
    }
}
