"""What a worker has done, in a file that outlives it if it hangs or crashes."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

VARIABLE = "PLAIT_CARD_JOURNAL"

# After an error such as an illegal address, CUDA fails every later call in the process.
_FROM_CUDA = re.compile(r"cudaError|CUDA_ERROR_|CUDA error|CUBLAS_STATUS_")


class Outcome(NamedTuple):
    """How a case ended: "passed", "skipped", "failed", "hung", "crashed" or "not run"."""

    kind: str
    detail: Any = ""


@dataclass
class Progress:
    """What a journal says.

    Attributes:
        cases: All that the worker is to run, or None if it has not found that out.
        running: The case that has begun and not ended.
    """

    cases: list[str] | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    running: str | None = None

    @property
    def remaining(self) -> list[str]:
        return [case for case in self.cases or () if case not in self.outcomes]


class Journal:
    """A line of JSON for each event. With no path, it is the one that this worker was given."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or Path(os.environ[VARIABLE])
        self.path.touch()

    def plan(self, cases: list[str]) -> list[str]:
        """Note a worker's cases, and give those that no earlier process has finished."""
        self._write("plan", cases)
        return self.read().remaining

    def begin(self, case: str) -> None:
        self._write("begin", case)

    def end(self, case: str, outcome: Outcome) -> None:
        self._write("end", case, *outcome)

    def read(self) -> Progress:
        progress = Progress()
        for line in self.path.read_text().splitlines():
            try:
                event, subject, *rest = json.loads(line)
            except ValueError:  # It is being written, or its writer was killed.
                continue
            progress.running = subject if event == "begin" else None
            if event == "plan":
                progress.cases = subject
            elif event == "end":
                progress.outcomes[subject] = Outcome(*rest)
        return progress

    def _write(self, *event: Any) -> None:
        with self.path.open("a") as file:
            file.write("\n" + json.dumps(event))


def spoils_the_process(outcome: Outcome) -> bool:
    """Tell whether a worker should stop, so that a fresh one takes the remaining cases."""
    return outcome.kind == "failed" and bool(_FROM_CUDA.search(outcome.detail))
