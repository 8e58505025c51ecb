"""The functions whose results carry no gradient: tests, shapes, positions, counts and text."""

import numpy as np

from .._define import non_differentiable

_COMPARISONS = """
    equal not_equal less less_equal greater greater_equal allclose isclose array_equal array_equiv
    logical_and logical_or logical_xor logical_not all any isin
    isfinite isinf isnan isneginf isposinf signbit iscomplex isreal
"""
_INTEGERS_ONLY = """
    bitwise_and bitwise_or bitwise_xor bitwise_count invert left_shift right_shift gcd lcm
    packbits unpackbits ravel_multi_index unravel_index ix_
"""
_DESCRIPTIONS = """
    shape ndim size result_type can_cast common_type min_scalar_type iscomplexobj isrealobj
    isscalar isfortran iterable may_share_memory shares_memory
    zeros_like ones_like empty_like diag_indices_from tril_indices_from triu_indices_from
"""
_MADE_FROM_SIZES = "zeros ones empty eye identity tri"
_POSITIONS = """
    argmax argmin nanargmax nanargmin argsort argpartition lexsort searchsorted digitize
    nonzero flatnonzero argwhere count_nonzero
"""
_OUTPUT = "array2string array_repr array_str save savetxt savez savez_compressed"

for _family in (_COMPARISONS, _INTEGERS_ONLY, _DESCRIPTIONS, _MADE_FROM_SIZES, _POSITIONS, _OUTPUT):
    for _name in _family.split():
        non_differentiable(getattr(np, _name))

if "in1d" in vars(np):  # Removed in NumPy 2.4.
    non_differentiable(vars(np)["in1d"])
