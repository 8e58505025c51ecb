"""What became of the refusals of a gradient call: the `GradientError`s made while it ran.

``except Exception: return np.inf`` is written for other faults, and so is ``except TypeError``.
NumPy swallows some errors, and compiled code may ignore one and go on with a made-up number. In
each case the call would give the gradient of something else, so the refusal is raised again.
"""

from pathlib import Path
from types import FrameType

from plait.functors.origins import is_users, module_of

from ._handlers import classes_that_caught


def settle(refusals: list[Exception], error: Exception | None) -> list[Exception]:
    """Raise the first refusal that was hidden, as a call ends with an ``error`` or without one.

    An error stands if only the user's own handlers hid anything, since it may be their answer. Then
    the result is the refusals that nobody has handled by name, which may include the error itself.
    """
    unhandled = _unhandled(refusals)
    for refusal in unhandled:
        if refusal is error:
            continue
        catcher = _catcher_in_users_code(refusal)
        if catcher is None:
            raise type(refusal)(*refusal.args) from error or refusal
        if error is None:
            raise type(refusal)(
                f"{refusal} A handler hid this error, in {catcher}, and its fallback would have "
                "been differentiated. If you mean that, name plait.rules.GradientError in it."
            ) from refusal
    return unhandled


def _unhandled(refusals: list[Exception]) -> list[Exception]:
    # A refusal that is made while another is being handled takes that one's place.
    replaced = {id(refusal.__context__) for refusal in refusals}
    last = [refusal for refusal in refusals if id(refusal) not in replaced]
    handled = {id(refusal): str(refusal) for refusal in last if _was_caught_by_name(refusal)}
    # When several tasks of a pool fail alike, the user's handler gets only the first error.
    known = set(handled.values())
    return [
        refusal
        for refusal in last
        if id(refusal) not in handled
        and (str(refusal) not in known or _catcher_in_users_code(refusal))
    ]


def _was_caught_by_name(refusal: Exception) -> bool:
    return any(cls.__module__ != "builtins" for cls in classes_that_caught(refusal))


def _catcher_in_users_code(refusal: Exception) -> str | None:
    caught = refusal.__traceback__  # It starts at the last frame that the error reached.
    if caught is None or not is_users(module_of(caught.tb_frame)):
        return None
    return f"{caught.tb_frame.f_code.co_name} ({place(caught.tb_frame, caught.tb_lineno)})"


def place(frame: FrameType, line: int | None) -> str:
    """Name a line of a frame's file, as ``file.py:12``."""
    return f"{Path(frame.f_code.co_filename).name}:{line}"
