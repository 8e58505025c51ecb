"""What each operation's derivative is, written once for every engine and device."""

from ._check import check_rrule
from ._context import within_gradient
from ._define import composite, non_differentiable, rrule, scalar_rule
from ._effects import once
from ._errors import GradientError, NoRuleError
from ._primitive import primitive
from ._registry import load_with, rule_for
from ._stop_gradient import stop_gradient

__all__ = [
    "GradientError",
    "NoRuleError",
    "check_rrule",
    "composite",
    "load_with",
    "non_differentiable",
    "once",
    "primitive",
    "rrule",
    "rule_for",
    "scalar_rule",
    "stop_gradient",
    "within_gradient",
]
