"""The CuPy adapter and CUDA kernels for plait."""
