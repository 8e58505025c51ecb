"""Benchmarks: `python tools/run.py bench [name] [case ...]`."""
