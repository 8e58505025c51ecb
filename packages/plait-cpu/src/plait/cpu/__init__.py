"""Fused SIMD kernels for plait on the CPU."""
