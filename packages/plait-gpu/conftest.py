"""Lets the tests run from a checkout, on a machine with a card and none of plait installed."""

import sys
from importlib.util import find_spec
from pathlib import Path

if find_spec("plait") is None:
    sys.path += map(str, sorted(Path(__file__).parents[1].glob("plait-*/src")))
