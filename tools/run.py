"""Run one of the project's jobs, setting up whatever it needs: python tools/run.py JOB [ARGS].

    demo    fit a SciPy model, and train a small network on images
    test    lint, check types, and run every test
    docs    build the manual into site/
    bench   time plait beside PyTorch and JAX

docs/contributing.md lists the other jobs. Only Python 3.11 or later need be installed.
"""

import os
import platform
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".nox" / "launcher"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
READY = HOME / "ready"


def main(words: list[str]) -> int:
    if not words or words[0] in ("-h", "--help"):
        print(__doc__)
        return 0 if words else 2
    if sys.version_info < (3, 11):  # noqa: UP036  (whichever Python the user has runs this file)
        print(f"plait needs Python 3.11 or later, and this is {platform.python_version()}.")
        return 1
    if not (READY.exists() and PYTHON.exists()):
        print("Setting up nox and uv in .nox/launcher", flush=True)
        # Some builds of Python, such as Apple's, do not run once they are copied.
        venv.create(HOME, with_pip=True, clear=True, symlinks=os.name != "nt")
        if code := subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "nox", "uv"]):
            return code
        READY.touch()
    job, *arguments = words
    nox = [str(PYTHON), "-m", "nox", "--noxfile", str(ROOT / "noxfile.py")]
    return subprocess.call([*nox, *([] if job == "test" else ["--session", job]), "--", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
