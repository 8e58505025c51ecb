"""The report of a run, in Markdown."""

import collections
import math
from collections.abc import Mapping, Sequence

from .journal import Outcome

Outcomes = Mapping[str, Outcome]

PEER = "torch"
_TOLERANCE = 1e-2  # PyTorch's convolutions use TF32.
_MOST_LISTED = 30


def is_success(outcomes: Outcomes) -> bool:
    return all(outcome.kind in ("passed", "skipped") for outcome in outcomes.values())


def compared(timings: Outcomes) -> dict[str, Outcome]:
    """Fail each timing whose first result is not PyTorch's, since it times other work."""
    checked = dict(timings)
    for name, (kind, found) in timings.items():
        peer = timings.get(f"{PEER} {name.partition(' ')[2]}")
        if kind == "passed" and peer is not None and peer.kind == "passed":
            ours, theirs = found["result"], peer.detail["result"]
            if not math.isclose(ours, theirs, rel_tol=_TOLERANCE):
                checked[name] = Outcome("failed", f"It gives {ours}, and {PEER} gives {theirs}.")
    return checked


def tally(title: str, outcomes: Outcomes) -> list[str]:
    """Count the outcomes, and list the first faults, each with the last line of its error."""
    counts = collections.Counter(outcome.kind for outcome in outcomes.values())
    lines = ["", f"{title}: {', '.join(f'{n} {kind}' for kind, n in counts.most_common())}.", ""]
    faults = _faults(outcomes)
    for name, (kind, detail) in [*faults.items()][:_MOST_LISTED]:
        lines.append(f"- {name} {kind}: {_gist(detail)}")
    if len(faults) > _MOST_LISTED:
        lines.append(f"- and {len(faults) - _MOST_LISTED} more")
    return lines


def in_full(outcomes: Outcomes) -> str:
    """Every fault, with all that is known of it."""
    return "".join(f"=== {name} {x.kind}\n{x.detail}\n\n" for name, x in _faults(outcomes).items())


def table(timings: Outcomes, sides: Sequence[str]) -> list[str]:
    """The milliseconds of a steady step on each side, and the ratios to PyTorch's."""
    cases = dict.fromkeys(name.split()[1] for name in timings if " " in name)
    ours = [side for side in sides if side != PEER]
    header = ["case", *(f"{side}, ms" for side in sides), *(f"{side} / {PEER}" for side in ours)]
    rows = [header, ["---"] * len(header)]
    for case in cases:
        found = {side: timings.get(f"{side} {case}", Outcome("not run")) for side in sides}
        times = {side: x.detail["steady"] for side, x in found.items() if x.kind == "passed"}
        cells = [
            f"{1e3 * times[side]:.3f}" if side in times else found[side].kind for side in sides
        ]
        ratios = [
            f"{times[side] / times[PEER]:.2f}" if {side, PEER} <= times.keys() else ""
            for side in ours
        ]
        rows.append([case, *cells, *ratios])
    return ["", *(f"| {' | '.join(row)} |" for row in rows)]


def _faults(outcomes: Outcomes) -> dict[str, Outcome]:
    return {name: x for name, x in outcomes.items() if x.kind in ("failed", "hung", "crashed")}


def _gist(detail: str) -> str:
    """pytest marks the lines of an error with an E. In a plain traceback, the error comes last."""
    lines = detail.strip().splitlines() or [""]
    return next((line[1:].strip() for line in lines if line.startswith("E ")), lines[-1])[:160]
