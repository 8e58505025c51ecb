"""Loading what other packages offer through entry points."""

from typing import Any

from ._loading import loading_lock

_loading: set[str] = set()
_loaded: dict[str, dict[str, Any]] = {}


def load_plugins(group: str) -> dict[str, Any]:
    """Load the entry points of a group, once, and give their objects by name.

    One that fails to load is named in an ImportError.

    >>> load_plugins("plait.nothing")
    {}
    """
    if group in _loaded:
        return _loaded[group]
    with loading_lock:
        if group in _loading:  # A plug-in is using its own group while it is imported.
            return {}
        _loading.add(group)
        try:
            if group not in _loaded:
                _loaded[group] = _load(group)
        finally:
            _loading.remove(group)
    return _loaded[group]


def _load(group: str) -> dict[str, Any]:
    from importlib.metadata import entry_points  # Slow to import, and often not needed.

    objects = {}
    for point in sorted(entry_points(group=group), key=lambda point: point.name):
        try:
            objects[point.name] = point.load()
        except Exception as error:
            package = point.dist.name if point.dist else point.module
            raise ImportError(
                f"The plug-in {point.name!r} ({point.value}, in {group}) failed to load: "
                f"{type(error).__name__}: {error}. Repair or uninstall the package {package}."
            ) from error
    return objects
