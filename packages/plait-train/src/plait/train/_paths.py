"""The paths that users give."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """Put the home folder in place of ``~``. A name such as ``~draft`` stays as it is."""
    return Path(os.path.expanduser(path))
