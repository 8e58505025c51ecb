"""Running workers to a deadline, and starting each again after a case that ends it."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from .journal import VARIABLE, Journal, Outcome

_POLL = 0.05  # Seconds.


class Worker:
    """A command that goes through some cases, and keeps a `Journal` of them.

    Args:
        place: Its journal and its output are written here, with their own suffixes.
    """

    def __init__(self, command: Sequence[str], place: Path, variables: Mapping[str, str]) -> None:
        self._command, self._log = command, place.with_suffix(".log")
        self._log.write_text("")
        place.with_suffix(".jsonl").write_text("")
        self._journal = Journal(place.with_suffix(".jsonl"))
        self._variables = {**variables, VARIABLE: str(self._journal.path)}
        self._process: subprocess.Popen[bytes] | None = None
        self._finished_before, self._has_exited = 0, False

    def start(self) -> None:
        self._finished_before = len(self._journal.read().outcomes)
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                self._command,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # So that its own children can be stopped with it.
            )

    def stop(self) -> None:
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):  # A driver can hold a process.
                self._process.wait(1)
            self._process = None

    def tend(self, case_seconds: float) -> bool:
        """Deal with a hang or an exit, and tell whether the worker is still at work."""
        if self._process is None:
            return False
        status = self._process.poll()
        if status is None and time.time() - self._journal.path.stat().st_mtime < case_seconds:
            return True
        progress = self._journal.read()
        is_finished = progress.cases is not None and not progress.remaining
        if status is None and progress.running is None and not is_finished:
            return True  # It is still importing, which only the deadline limits.
        self.stop()
        self._has_exited = status is not None
        if progress.running is not None:
            hung = Outcome("hung", f"It was stopped after {case_seconds:g} s.")
            crashed = Outcome("crashed", f"Its process ended with {status}. See {self._log}.")
            self._journal.end(progress.running, hung if status is None else crashed)
            progress = self._journal.read()
        if progress.remaining and len(progress.outcomes) > self._finished_before:
            self.start()
        return self._process is not None

    def outcomes(self) -> dict[str, Outcome]:
        """One for each case, or one for the worker if it never found its cases."""
        progress = self._journal.read()
        if progress.cases is None:
            kind = "crashed" if self._has_exited else "not run"
            return {self._log.stem: Outcome(kind, self._log.read_text(errors="replace"))}
        return progress.outcomes | dict.fromkeys(progress.remaining, Outcome("not run"))


def supervise(workers: Sequence[Worker], seconds: float, case_seconds: float) -> dict[str, Outcome]:
    """Run some workers side by side, for no longer than ``seconds``."""
    deadline = time.monotonic() + seconds
    try:
        for worker in workers:
            worker.start()
        while time.monotonic() < deadline and sum(w.tend(case_seconds) for w in workers):
            time.sleep(_POLL)
    finally:
        for worker in workers:
            worker.stop()
    return {case: outcome for worker in workers for case, outcome in worker.outcomes().items()}
