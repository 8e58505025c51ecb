"""A worker that runs a share of some tests: python -m tools.card.testing INDEX COUNT ARGS..."""

import sys
from typing import Any

import pytest

from .journal import Journal, Outcome, spoils_the_process


class Share:
    """The plug-in that gives pytest every ``count``-th test, and notes how each ends."""

    def __init__(self, index: int, count: int) -> None:
        self._index, self._count, self._journal = index, count, Journal()
        self._outcome = Outcome("passed")

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._journal.end(report.nodeid, Outcome("failed", report.longreprtext))

    def pytest_collection_finish(self, session: Any) -> None:
        share = session.items[self._index :: self._count]
        remaining = set(self._journal.plan([item.nodeid for item in share]))
        session.items[:] = [item for item in share if item.nodeid in remaining]
        self._session = session

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._journal.begin(nodeid)
        self._outcome = Outcome("passed")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if not report.passed and self._outcome.kind != "failed":
            self._outcome = Outcome(report.outcome, report.longreprtext)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._journal.end(nodeid, self._outcome)
        if spoils_the_process(self._outcome):
            self._session.shouldstop = "CUDA has reported an error."


if __name__ == "__main__":
    index, count, *arguments = sys.argv[1:]
    options = ["-q", "--tb=short", "--continue-on-collection-errors", "-p", "no:cacheprovider"]
    sys.exit(pytest.main([*options, *arguments], plugins=[Share(int(index), int(count))]))
