"""The loops that become machine code. Each does the items from `start` to `stop` of one job.

Routines check nothing: the kernels that launch them do. A module here imports from `_simd` and
from no other routine, because the disk cache is keyed by exactly those sources.
"""
