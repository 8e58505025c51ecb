"""What `explain` says of a rule's parts."""

from collections import defaultdict
from collections.abc import Mapping

from ._scopes import Position, line_of
from ._sites import Site

_LEAST_SHOWN = 0.01
_MANY_ENTRIES = 20


def report(
    parts: Mapping[Site, float], lines: Mapping[Position, float], reasons: Mapping[Position, str]
) -> list[str]:
    """A row for each part, and for each line that is refused or takes a noticeable time.

    Args:
        parts: The seconds that each took on the general tier.
        lines: The seconds of each statement that is in no part.
        reasons: Why some statements are not compiled.
    """
    rows: dict[tuple[str, int, str], float] = defaultdict(float)
    for site, seconds in parts.items():
        if site.failure is not None:
            verdict = f"is not compiled: {site.failure.reason}"
        else:
            verdict = "will be compiled" if site.speed is None else "is compiled"
            if site.terms.entries >= _MANY_ENTRIES:
                verdict += f", but Python enters it {site.terms.entries} times in a call"
            seconds /= site.speed or 1
        rows[*site.span.positions[0][:2], f"{site.span} {verdict}"] = seconds
    total = sum(rows.values()) + sum(lines.values())
    for position in {*lines, *reasons}:
        seconds = lines.get(position, 0)
        if position in reasons:
            text = f"{line_of(position)} is not compiled: {reasons[position]}"
        elif seconds >= _LEAST_SHOWN * total:
            text = f"{line_of(position)} is not compiled: it would gain too little"
        else:
            continue
        rows[*position[:2], text] += seconds
    listed = [f"  {rows[row] / total:4.0%}  {row[2]}" for row in sorted(rows)]
    rest = 1 - sum(rows.values()) / total
    return [*listed, f"  {rest:4.0%}  other lines"] if rest >= _LEAST_SHOWN else listed
