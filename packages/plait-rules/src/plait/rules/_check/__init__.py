"""Checking rules against finite differences."""

from ._checks import check_rrule

__all__ = ["check_rrule"]
