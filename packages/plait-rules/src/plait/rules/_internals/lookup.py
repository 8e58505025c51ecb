"""Finding a private name, which differs from one version of a library to the next."""

import operator
import sys
from typing import Any


def find(owner: Any, *paths: str, library: str = "scipy") -> Any:
    """Give what is at the first of some paths that this version of the library has."""
    for path in paths:
        try:
            return operator.attrgetter(path)(owner)
        except AttributeError:
            continue
    raise ImportError(
        f"plait's rules for {library} need its {paths[0]}, which version "
        f"{sys.modules[library].__version__} lacks. Upgrade plait, or install an earlier {library}."
    )
