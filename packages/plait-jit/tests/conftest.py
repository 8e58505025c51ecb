import os
import subprocess
import sys
import textwrap

import pytest

from plait import jit


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path))
    yield
    jit.set_threads(None)


@pytest.fixture
def run():
    """Runs source in an interpreter of its own, and gives what it prints. A hang is a failure."""

    def run(source, **variables):
        command = [sys.executable, "-c", "from plait import jit\n" + textwrap.dedent(source)]
        result = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run
