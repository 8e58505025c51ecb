"""The CUDA functions of the activations, written from the expressions that plait.nn gives them."""

from collections.abc import Iterable

from plait.devices.extend import activations


def number_of(name: str) -> int:
    """Give the number by which the CUDA functions know an activation."""
    return list(activations).index(name)


def activation_functions(is_double: bool) -> str:
    """Define ``activate``, ``needs_input`` and ``pull_back``, which takes what was kept.

    ``pull_back_output`` always takes the output, and is only for activations that allow it.
    """
    kinds = activations.values()
    needs = ("true" if kind.keeps_input(is_double) else "false" for kind in kinds)
    pullbacks = (k.from_input if k.keeps_input(is_double) else k.from_output for k in kinds)
    return f"""
__device__ inline real activate(real x, Index name) {{ {_switch(kind.value for kind in kinds)} }}
__device__ inline bool needs_input(Index name) {{ {_switch(needs)} }}
__device__ inline real pull_back(real dy, real kept, Index name) {{
    [[maybe_unused]] const real x = kept, y = kept;
    {_switch(pullbacks)}
}}
__device__ inline real pull_back_output(real dy, real y, Index name) {{
    {_switch(kind.from_output or "dy" for kind in kinds)}
}}
"""


def _switch(results: Iterable[str | None]) -> str:
    cases = "".join(f"case {at}: return {result};\n" for at, result in enumerate(results))
    return f"switch (name) {{\ndefault: {cases}}}"
