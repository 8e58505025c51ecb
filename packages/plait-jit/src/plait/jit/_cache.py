"""Machine code on disk, shared by processes. What has gone unused longest is evicted."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from plait.devices.extend import loading_lock

_MOST_FILES = 2000
_SEAL_SIZE = hashlib.sha256().digest_size


def cache_directory() -> Path:
    """Give the folder that holds machine code. It is safe to delete.

    It is inside ``PLAIT_CACHE_DIR``, or else ``NUMBA_CACHE_DIR``, or else the user's cache folder.

    >>> cache_directory().name
    'plait-jit'
    """
    chosen = os.environ.get("PLAIT_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    with loading_lock:
        import platformdirs
    return Path(os.path.expanduser(chosen or platformdirs.user_cache_dir("plait")), "plait-jit")


def read(key: str) -> bytes | None:
    """Give the machine code that was written under a key, unless it is missing or damaged."""
    path = cache_directory() / f"{key}.o"
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):  # A cache that is read-only still serves.
        os.utime(path)
    seal, object_code = contents[:_SEAL_SIZE], contents[_SEAL_SIZE:]
    return object_code if seal == _seal(key, object_code) else None


def write(key: str, object_code: bytes) -> None:
    """Write all at once, so that another process sees the whole file or none."""
    folder = cache_directory()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # With this suffix, what a killed process leaves is evicted in its turn.
    with tempfile.NamedTemporaryFile(dir=folder, suffix=".o", delete=False) as file:
        file.write(_seal(key, object_code) + object_code)
    try:
        os.replace(file.name, folder / f"{key}.o")
    except PermissionError:  # Windows keeps a file that another process is reading.
        os.unlink(file.name)
        if read(key) is None:
            raise
    with contextlib.suppress(FileNotFoundError, PermissionError):  # Others evict and read too.
        _evict(list(folder.glob("*.o")))


def _seal(key: str, object_code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + object_code).digest()


def _evict(files: list[Path]) -> None:
    if len(files) > _MOST_FILES:
        for unused in sorted(files, key=os.path.getmtime)[: -(_MOST_FILES // 2)]:
            unused.unlink(missing_ok=True)
