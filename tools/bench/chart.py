"""Drawing a benchmark's ratios."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from .harness import Benchmark, Timings


def draw(benchmark: Benchmark, timings: Timings, path: Path) -> None:
    """Save a bar for each ratio of each case, with a line where plait and its peer are level."""
    cases, count = list(timings), len(benchmark.ratios)
    figure, axes = plt.subplots(figsize=(7, 1 + 0.17 * count * len(cases)), layout="constrained")
    for at, (side, peer) in enumerate(benchmark.ratios):
        rows = [row if side in row and peer in row else None for row in timings.values()]
        ratios = [row[side].steady / row[peer].steady if row else np.nan for row in rows]
        places = np.arange(len(cases)) + (at - (count - 1) / 2) * 0.8 / count
        axes.barh(places, ratios, 0.8 / count, label=f"{side} / {peer}")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(cases)), cases)
    axes.invert_yaxis()
    axes.set_xlabel("time over the peer's (shorter is faster)")
    figure.legend(loc="outside upper center", ncols=count, frameon=False)
    figure.savefig(path, dpi=110)
