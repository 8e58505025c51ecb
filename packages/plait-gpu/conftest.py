"""Lets the tests run from a checkout, on a machine with a card and none of plait installed."""

import atexit
import runpy
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

if find_spec("plait") is None:
    _scratch = tempfile.TemporaryDirectory()
    atexit.register(_scratch.cleanup)
    _checkout = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "card" / "checkout.py"))
    sys.path += _checkout["paths_of_checkout"](Path(_scratch.name))
