"""Time plait beside its peers, and print the tables."""

import argparse
from pathlib import Path

from . import compiling, harness, lora

NAMES = [
    "training",
    "handwritten",
    "gradients",
    "defaults",
    "lines",
    "transforms",
    "examples",
    "contractions",
    "penalties",
    "parts_of_networks",
    "conduction",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tools/run.py bench", description=__doc__)
    choices = [*NAMES, "compiling", "gpu", "lora"]
    parser.add_argument("name", nargs="?", choices=choices, help="one benchmark (default: all)")
    parser.add_argument("cases", nargs="*", help="some of its cases (default: all)")
    parser.add_argument("--sides", nargs="+", help="some of its sides (default: all)")
    parser.add_argument("--rounds", type=int, default=9, help="turns that each side takes")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each case in each turn")
    parser.add_argument("--charts", type=Path, help="a folder in which to draw the ratios")
    options = parser.parse_args()
    if options.name in ("compiling", None):
        print("## compiling\n", flush=True)
        compiling.show()
    if options.name == "lora":
        lora.show()
    if options.name in ("compiling", "lora"):
        return
    for name in [options.name] if options.name else NAMES:
        benchmark = harness.load(name)
        cases, sides = options.cases or benchmark.cases, options.sides or list(benchmark.sides)
        for chosen, known in ((cases, benchmark.cases), (sides, benchmark.sides)):
            if unknown := set(chosen) - set(known):
                parser.error(f"{name} has no {sorted(unknown)}: choose from {list(known)}")
        print(f"## {name}\n", flush=True)
        timings = harness.compare(name, cases, sides, options.rounds, options.seconds)
        harness.show(benchmark, timings, sides)
        if options.charts:
            from . import chart  # Matplotlib is slow to import.

            chart.draw(benchmark, timings, options.charts / f"{name}.png")
        if benchmark.epilogue is not None:
            benchmark.epilogue(cases, timings)


if __name__ == "__main__":
    main()
