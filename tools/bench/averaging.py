"""What averaging gradients costs here, and what that predicts for many machines.

    mpiexec -n 2 python -m tools.bench.averaging [--gigabits 10 100] [--latency-us 30]

The prediction is for a ring: each of N machines sends 2 (N - 1) / N of the gradient over its link.
To that are added two small exchanges of log2(N) messages each way, and the cost measured here,
which stands for packing and adding. Nothing overlaps with the backward pass.
"""

import argparse
import math
import statistics
import time
from typing import Any

import numpy as np

from plait import train

from .harness import format_time, print_table

SIZES = (10_000, 1_000_000, 25_000_000)
MACHINES = (8, 64)
LEAVES = 50


def measure(world: train.World, parameters: int) -> float:
    """The median time of averaging one float32 gradient, on the slowest rank."""
    part = np.full(parameters // LEAVES, world.rank, np.float32)
    grads: list[Any] = [part.copy() for _ in range(LEAVES)]
    for mean in world.average(grads):
        np.testing.assert_allclose(mean[[0, -1]], (world.size - 1) / 2, rtol=1e-6)
    times = []
    for _ in range(max(7, min(200, 10**8 // parameters))):  # The same count on every rank.
        world.sum([0.0])  # So that the ranks start together.
        start = time.perf_counter()
        world.average(grads)
        times.append(time.perf_counter() - start)
    return float(max(world.gather(statistics.median(times))))


def predict(local: float, parameters: int, machines: int, gigabits: float, latency: float) -> float:
    bits = 32 * parameters * 2 * (machines - 1) / machines
    messages = 4 * math.ceil(math.log2(machines))
    return local + bits / (gigabits * 1e9) + messages * latency


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabits", type=float, nargs="+", default=[10, 100], help="per second")
    parser.add_argument("--latency-us", type=float, default=30, help="of one message")
    options = parser.parse_args()
    world = train.World()
    if world.size < 2:
        parser.error("start at least two ranks, with mpiexec -n 2")
    times = {size: measure(world, size) for size in SIZES}
    if world.rank != 0:
        return

    print(f"Measured, on {world.size} ranks:\n")
    rows = [[f"{size:,}", format_time(seconds)] for size, seconds in times.items()]
    print_table(["float32 parameters", "one average"], rows)

    print(f"Predicted, not measured, with {options.latency_us:g} µs for each message:\n")
    cases = [(machines, speed) for speed in options.gigabits for machines in MACHINES]
    latency = options.latency_us / 1e6
    rows = [
        [f"{size:,}", *(format_time(predict(local, size, *case, latency)) for case in cases)]
        for size, local in times.items()
    ]
    print_table(["float32 parameters", *(f"{n} machines, {s:g} Gbit/s" for n, s in cases)], rows)


if __name__ == "__main__":
    main()
