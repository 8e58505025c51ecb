"""The one lock under which plait imports, derives and compiles things at their first use.

A forked child has none of its parent's other threads. If one of them was half way through an
import or a compilation, the child would wait for it for ever. So a fork waits for this lock. There
is only one, since several could be taken in different orders by a fork and by a compiler.
"""

import functools
import os
import sys
import threading

loading_lock = threading.RLock()
"""Hold this while you import or compile something on first use, so that a fork waits for it."""


def _release_in_child() -> None:
    loading_lock.release()
    if sys.version_info < (3, 12):
        _unlock_cached_properties()


def _unlock_cached_properties() -> None:
    """In Python 3.11 each has a lock for all its instances, which a lost thread may hold."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("plait.")]
    classes = {x for module in modules for x in vars(module).values() if issubclass(type(x), type)}
    for cls in classes:
        for member in vars(cls).values():
            if type(member) is functools.cached_property:
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=loading_lock.acquire,
        after_in_parent=loading_lock.release,
        after_in_child=_release_in_child,
    )
