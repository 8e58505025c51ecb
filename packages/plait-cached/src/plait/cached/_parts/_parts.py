"""The parts of one rule, from call to call: when to time it, and when to plan again."""

import copy
import math

from ._planning import Findings, Planner
from ._plans import Plan, Source
from ._profile import Profile
from ._report import report
from ._rewriting import can_step
from ._scopes import Position
from ._sites import Site
from ._spans import Span
from ._versions import Terms

_MOST_PLANS = 12
_SLOW = 10  # A call that takes this many times the fastest may have met code that is not planned.
_SLOW_SECONDS = 0.5  # Such calls may take this long in all, which doubles with each plan.


class Parts:
    """Chooses how each call is recorded. Between calls, it holds none of the user's data."""

    def __init__(self, memory: float | None) -> None:
        self._memory = memory
        self._sources: dict[int, Source] = {}
        self._findings = Findings()
        self._chosen: dict[bool, Plan] = {}  # For calls that have one backward pass, and others.
        self._plans = 0
        self._fastest, self._slow_seconds = math.inf, 0.0
        self._parts: dict[Site, float] = {}
        self._lines: dict[Position, float] = {}
        self._reasons: dict[Position, str] = {}

    def begin(self, *, is_one_pass: bool) -> Plan | None:
        """Give the plan for a call, or None to record it as usual.

        Args:
            is_one_pass: The backward pass is run at once, and only once.
        """
        plan = self._chosen.get(is_one_pass)
        is_stale = plan is None or self._slow_seconds > _SLOW_SECONDS * 2**self._plans
        for site in self._parts:
            is_stale = is_stale or site.failure is not None
        if is_stale and self._plans < _MOST_PLANS:
            return Plan(self._sources, profile=Profile(is_one_pass))
        return plan if self._parts else None

    def end(self, plan: Plan | None, seconds: float) -> None:
        """Note a call that has finished."""
        if plan is not None and plan.profile is not None:
            profile, plan.profile = plan.profile, None
            profile.finish()
            self._plans += 1
            try:
                self._choose(profile)
            except Exception:  # The syntax may be too deep to walk. The program runs as it did.
                self._parts, self._plans = {}, _MOST_PLANS
        elif seconds < self._fastest:
            self._fastest = seconds
        elif seconds > _SLOW * self._fastest:
            self._slow_seconds += seconds

    def _choose(self, profile: Profile) -> None:
        findings = self._findings
        findings.failures |= {site.span: site.failure for site in self._parts if site.failure}
        working = {site.span: site for site in self._parts if site.failure is None}
        scopes = [x for source in [*self._sources.values()] if source.code() for x in source.scopes]
        planner = Planner(profile, scopes, findings, working)
        self._parts = {
            working.get(span) or Site(span, self._terms(span, planner)): seconds
            for span, seconds in planner.spans.items()
        }
        self._lines, self._reasons = planner.left_over(), planner.reasons | findings.stops
        self._chosen = {False: (plan := Plan(self._sources, self._parts)), True: copy.copy(plan)}
        self._chosen[True].is_one_pass = True
        self._fastest, self._slow_seconds = math.inf, 0.0

    def _terms(self, span: Span, planner: Planner) -> Terms:
        """A span that has a loop is soon given up for stopping, since that can run in stretches."""
        stops, stopping = self._findings.stops, self._findings.stopping
        has_loop = any(can_step(x) and x not in stopping for x in span.statements)
        typical, entries = planner.typical[span], planner.entries[span]
        return Terms(stops, 100 if has_loop else 1, typical, entries, self._memory)

    def report(self) -> list[str]:
        """The parts and the other lines, each with its share of the time."""
        return report(self._parts, self._lines, self._reasons) if self._lines else []
