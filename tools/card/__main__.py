"""Run plait-gpu's tests on a card, time it beside PyTorch, and print a summary.

It needs no network, and none of plait installed. It goes on past a case that fails, hangs or
crashes, and stops at its budget of time. Its status is 0 only if every case ran and none failed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import summary
from .checkout import ROOT, missing_modules, variables_for_checkout
from .journal import Outcome
from .supervisor import Worker, supervise

_SIDES = ("cached", summary.PEER, "tracker")
_TESTS_SHARE = 0.6  # Of the budget, if the benchmark is to follow. What they leave goes to it.
_MOST_WORKERS = 12  # Each holds a context on the card.


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.card", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=float, default=460, help="the budget for it all (default: %(default)s)")
    add("--case-seconds", type=float, default=60, help="for any one case (default: %(default)s)")
    add("--only", choices=["tests", "benchmark"], help="leave out the other part")
    add("--tests", nargs="+", default=["packages/plait-gpu"], help="some files or tests")
    add("--cases", nargs="+", default=[], help="some of the benchmark's cases")
    add("--workers", type=int, default=min(os.cpu_count() or 1, _MOST_WORKERS), help="for tests")
    add("--out", type=Path, default=ROOT / "build" / "card", help="the folder for the results")
    add("--simulated", action="store_true", help="run only the tests, on a simulated card")
    return parser.parse_args()


class Run:
    """The parts of one run, which share a deadline."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self._options, self._deadline = options, time.monotonic() + options.seconds
        self._variables = variables_for_checkout(scratch) | {
            "PLAIT_TEST_GPU": "simulated" if options.simulated else "card",
            "OPENBLAS_NUM_THREADS": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # A machine's own may be slow, or broken.
        }

    def describe_machine(self) -> tuple[str, bool]:
        """Also tell whether there is a card. A process asks, since a driver can hang."""
        if self._options.simulated:
            return "Card: simulated.", True
        command, seconds = _python("machine"), min(self._options.case_seconds, self._left())
        try:
            asked = subprocess.run(
                command, env=self._variables, capture_output=True, text=True, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            return f"Card: CUDA did not answer in {seconds:.0f} s.", False
        return (asked.stdout + asked.stderr).strip(), asked.returncode == 0

    def test(self, share: float) -> dict[str, Outcome]:
        count, tests = self._options.workers, self._options.tests
        workers = [
            self._worker(f"tests-{at}", _python("testing", str(at), str(count), *tests))
            for at in range(count)
        ]
        return supervise(workers, share * self._left(), self._options.case_seconds)

    def time(self) -> dict[str, Outcome]:
        """The sides take turns, so that each has the card to itself."""
        timings: dict[str, Outcome] = {}
        for at, side in enumerate(_SIDES):
            worker = self._worker(side, _python("timing", side, *self._options.cases))
            seconds = self._left() / (len(_SIDES) - at)
            timings |= supervise([worker], seconds, self._options.case_seconds)
        return summary.compared(timings)

    def _worker(self, name: str, command: list[str]) -> Worker:
        print(f"Starting {name}, with {self._left():.0f} s left.", flush=True)
        return Worker(command, self._options.out / name, self._variables)

    def _left(self) -> float:
        return float(max(self._deadline - time.monotonic(), 0))


def _python(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"{__package__}.{module}", *arguments]


def main() -> int:
    options, start = parse(), time.monotonic()
    options.out.mkdir(parents=True, exist_ok=True)
    is_timed = options.only != "tests" and not options.simulated
    outcomes: dict[str, Outcome] = {}
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(options, Path(scratch))
        machine, has_card = run.describe_machine()
        lines = machine.splitlines()
        if missing := missing_modules():
            lines.append(f"Missing, so that some cases may fail: {', '.join(missing)}.")
        if has_card and options.only != "benchmark":
            outcomes |= run.test(_TESTS_SHARE if is_timed else 1)
            lines += summary.tally("Tests", outcomes)
        if has_card and is_timed:
            outcomes |= (timings := run.time())
            lines += [*summary.tally("Benchmark", timings), *summary.table(timings, _SIDES)]
    seconds = time.monotonic() - start
    lines += ["", f"It took {seconds:.0f} s. Whole errors are in {options.out / 'faults.txt'}."]
    (options.out / "faults.txt").write_text(summary.in_full(outcomes))
    (options.out / "summary.md").write_text("\n".join(lines) + "\n")
    print("", *lines, sep="\n")
    return 0 if outcomes and summary.is_success(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
