"""The native tier: the numeric subset of Python, differentiated and compiled to machine code."""

from typing import Any

from ._declined import Declined

NativeRule = Any


def compile_rule(f: Any, args: Any, kwargs: Any, argnums: Any, has_aux: bool) -> NativeRule:
    raise Declined("the native tier has no compiler yet")


__all__ = ["Declined", "NativeRule", "compile_rule"]
