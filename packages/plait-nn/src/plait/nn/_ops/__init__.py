"""The operations that layers call: primitives whose rules run the kernels.

An operation trusts its caller to have checked shapes and dtypes. Its arguments mean what they mean
to the kernel of the same name. A pullback holds only what it reads, and gives a costly cotangent as
a thunk, so that nothing is computed for an input or a frozen parameter.
"""
