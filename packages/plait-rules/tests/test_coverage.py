"""No function of NumPy is overlooked, and the manual says what becomes of each."""

import re
from fnmatch import fnmatchcase

from .coverage_page import (
    CONSTANT,
    DIFFERENTIATED,
    PAGE,
    REASONS,
    SCIPY_VERSION,
    VERSION,
    functions,
    render,
    verdict,
)


def test_every_function_has_a_rule_or_a_reason():
    found = functions()
    assert {"add", "einsum", "linalg.solve", "fft.rfft", "strings.isalpha"} <= found.keys()
    assert [name for name, f in found.items() if verdict(name, f) is None] == []


def test_no_reason_is_given_for_a_function_that_has_a_rule():
    patterns = [name for names in REASONS.values() for name in names.split() if "*" not in name]
    listed = {n: f for n, f in functions().items() if any(fnmatchcase(n, p) for p in patterns)}
    assert [name for name, f in listed.items() if verdict(name, f) not in REASONS] == []


def names_under(heading, page):
    return set(re.findall(r"`([\w.]+)`", page.split(f"## {heading}\n")[1].split("\n## ")[0]))


def test_the_page_is_current():
    page, fresh = PAGE.read_text(encoding="utf-8"), render()
    if VERSION in page and SCIPY_VERSION in page:
        assert page == fresh, "Run packages/plait-rules/tests/coverage_page.py."
    # Another NumPy has other functions, but those that both have must be sorted alike.
    assert not names_under(DIFFERENTIATED, page) & names_under(CONSTANT, fresh)
    assert not names_under(CONSTANT, page) & names_under(DIFFERENTIATED, fresh)
    if SCIPY_VERSION in page:
        assert page.split("## No rule")[1] == fresh.split("## No rule")[1]
