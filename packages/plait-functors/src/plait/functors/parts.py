"""The names by which a function leads to other values, for searches that go into functions."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType

__all__ = ["global_names", "nested_code", "words_of"]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Give a code object, and those of all the functions and classes inside it.

    >>> len(list(nested_code((lambda: lambda: 0).__code__)))
    2
    """
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.lru_cache(maxsize=1024)
def global_names(code: CodeType, opname: str = "LOAD_GLOBAL") -> tuple[str, ...]:
    """Name the globals that some code, or code inside it, loads, or with "STORE_GLOBAL" stores.

    >>> global_names((lambda x: abs(x.real)).__code__)
    ('abs',)
    """
    instructions = (op for part in nested_code(code) for op in dis.get_instructions(part))
    return tuple(dict.fromkeys(op.argval for op in instructions if op.opname == opname))


def words_of(code: CodeType) -> set[str]:
    """Give the names, attributes and strings in some code: it may look a value up by any of them.

    >>> sorted(words_of((lambda x: getattr(x.real, "imag")).__code__))
    ['getattr', 'imag', 'real']
    """
    words = [(*part.co_names, *part.co_consts) for part in nested_code(code)]
    return {word for some in words for word in some if type(word) is str}
