"""Cosine and sine transforms, as parts of a Fourier transform of about twice the length.

Each is the sum over j of ``2 * x[j] * cos(2 * pi * (j + a) * (k + b) / period)``, or of that sine.
A term on which the implied sequence is mirrored counts once, and not twice.
"""

import math
from collections.abc import Callable

import numpy as np

from .... import _ir as code
from ...._ir import F64, ONE, ZERO, Atom
from ..._numpy import maps, memory
from ..._numpy.creation import counting
from ..._numpy.elementwise import converted
from ..._numpy.shapes import with_axes
from ..._numpy.values import Array, Number, Numeric
from .operation import dft

_SHIFTS = {  # a and b
    "dct": {1: (0, 0), 2: (0.5, 0), 3: (0, 0.5), 4: (0.5, 0.5)},
    "dst": {1: (1, 1), 2: (0.5, 1), 3: (1, 0.5), 4: (0.5, 0.5)},
}


def cosine_transform(
    kind: str,
    type: int,
    x: Array,
    axis: int,
    length: Atom,
    scale_for: Callable[[Atom], Atom],
    *,
    is_orthogonal: bool,
) -> Array:
    a, b = _SHIFTS[kind][type]
    period = 2 * (length + (0 if type > 1 else 1 if kind == "dst" else -1))
    code.check(period > 0)

    def turns(count: Atom, start: float, rate: float) -> tuple[Array, Array]:
        """The cosines and sines of the angles that the shifts add."""
        angle = (counting(count) + start) * Number(2 * math.pi * rate / code.cast(period, F64))
        cosine, sine = (memory.copied(converted(f(angle), x.dtype)) for f in (np.cos, np.sin))
        others = [at for at in range(x.ndim) if at != axis]
        return with_axes(cosine, others), with_axes(sine, others)

    def weigh_mirrors(values: Array, shift: float, factor: float) -> None:
        for is_mirror, at in ((shift == 0, ZERO), (shift == 1 or type == 1, length - 1)):
            if is_mirror and (kind, type) != ("dst", 1):
                with code.when(at < values.shape[axis]):
                    term = values.part(at, ONE, axis)
                    maps.fill(term, term * factor, overwrites=True)

    terms = memory.copied(x.part(ZERO, code.op("minimum", x.shape[axis], length), axis))
    weigh_mirrors(terms, a, math.sqrt(0.5) if is_orthogonal else 0.5)
    given = [terms]
    if b:
        cosine, sine = turns(terms.shape[axis], 0, b)
        given = [memory.copied(terms * cosine), memory.copied(terms * sine)]
    spectrum = dft(given, axis, period, 2 * scale_for(period), is_inverse=True)
    real, imag = (part.part(ZERO, length, axis) for part in spectrum)
    cosine, sine = turns(length, b, a)
    result: Numeric = real * cosine - imag * sine if kind == "dct" else real * sine + imag * cosine
    weigh_mirrors(y := memory.copied(result), b, math.sqrt(0.5) if is_orthogonal else 1.0)
    return y
