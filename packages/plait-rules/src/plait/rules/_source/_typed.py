"""The source of code that has no file: it was typed at a prompt, in a command, or in a magic.

These are only places to look. Whatever is found must still compile to the code that runs.
"""

import ast
import codeop
import contextlib
import linecache
import os
import re
import sys
import textwrap
import warnings
from collections.abc import Iterator
from itertools import chain
from types import CodeType
from typing import Any

_CALLS_MAGIC = "get_ipython().run_"
_OPTIONS_OF_MAGIC = re.compile(r"\A(?:-\w+ +(?:\d+ +)?)*")
_CONTINUES = re.compile(r"\s|(?:else|elif|except|finally)\b")
_LONGEST_STATEMENT = 500  # Lines.
_LARGEST_SCRIPT = 1 << 22  # Bytes. Standard input may well be a file of data.


def typed_sources(code: CodeType) -> Iterator[list[str]]:
    """The lines of each text that was typed into this process, and may define some code."""
    if not code.co_filename.startswith("<"):
        return
    mark = "lambda" if code.co_name == "<lambda>" else code.co_name
    texts = chain(_command(), _kept_by_prompt(), _magics(mark), _redirected_input(), _history(mark))
    for text in texts:
        if mark in text:
            yield text.splitlines(keepends=True)


def _command() -> Iterator[str]:
    """What follows ``python -c``, which is among the words of the command."""
    for word in sys.orig_argv[1:]:
        yield textwrap.dedent(word.removeprefix("-c"))


def _kept_by_prompt() -> Iterator[str]:
    """From 3.13, Python keeps what is typed, for its tracebacks."""
    entries = [*getattr(linecache, "_interactive_cache", {}).values()]
    yield from dict.fromkeys("".join(entry[2]) for entry in reversed(entries))


def _magics(mark: str) -> Iterator[str]:
    """IPython keeps a cell such as ``%%time`` as a call, with the user's code as a string."""
    ipython: Any = sys.modules.get("IPython")
    if ipython is None or (shell := ipython.get_ipython()) is None:
        return
    cached: list[Any] = [*linecache.cache.values()]
    cells = ["".join(entry[2]) for entry in cached if len(entry) > 1 and entry[1] is None]
    while cells:
        cell = cells.pop()
        if _CALLS_MAGIC in cell and mark in cell and (tree := _parsed(cell)) is not None:
            for node in ast.walk(tree):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    body = shell.transform_cell(_OPTIONS_OF_MAGIC.sub("", node.value))
                    yield body
                    if len(body) < len(cell):  # One magic may be inside another.
                        cells.append(body)


def _redirected_input() -> Iterator[str]:
    """The script of ``python < script.py``. A pipe cannot be read twice."""
    if sys.argv[:1] in ([""], ["-"]) and hasattr(os, "pread"):
        with contextlib.suppress(OSError, UnicodeDecodeError):
            yield os.pread(0, _LARGEST_SCRIPT, 0).decode()


def _history(mark: str) -> Iterator[str]:
    """Before 3.13, only the line editor remembers. It has lines, and no empty ones."""
    readline: Any = sys.modules.get("readline")
    if readline is None:
        return
    count = readline.get_current_history_length()
    lines = [f"{readline.get_history_item(number)}\n" for number in range(1, count + 1)]
    starts = [at for at, line in enumerate(lines) if not _CONTINUES.match(line)]
    for start in reversed(starts):
        window = lines[start : start + _LONGEST_STATEMENT]
        if any(mark in line for line in window):
            yield _statement(window)


def _statement(lines: list[str]) -> str:
    """The first statement of some lines, if they start with one."""
    for end in range(1, len(lines) + 1):
        if end == len(lines) or not _CONTINUES.match(lines[end]):
            text = "".join(lines[:end])
            if _parsed(text) is not None:
                return text
            if not _is_unfinished(text):
                break
    return ""


def _is_unfinished(text: str) -> bool:
    """Tell a decorator, or an open bracket or string, from a typing mistake."""
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return codeop.compile_command(text) is None
    return False


def _parsed(text: str) -> ast.Module | None:
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text)
    return None
