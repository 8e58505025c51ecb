"""The portable kernels: hot operations that plait.cpu and plait.gpu may replace by name.

Arrays are batch first and channels last, and may have any strides, zero included. The float
arguments of a call share one dtype, which its results have too. A kernel never writes to an
argument, and its results are new arrays unless its docstring says otherwise.

A portable body is differentiable NumPy: an enclosing engine traces it for second derivatives.
"""
