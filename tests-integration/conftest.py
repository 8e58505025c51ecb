import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


class Environment:
    """An empty virtual environment, and an empty folder to work in, outside the checkout."""

    def __init__(self, folder, *options):
        self.folder, home = folder, folder / "venv"
        programs = home / ("Scripts" if os.name == "nt" else "bin")
        self.python = programs / "python"
        path = [programs, Path(sys.executable).parent, os.environ["PATH"]]
        self.variables = {
            k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "UV_PYTHON"))
        }
        self.variables |= {"VIRTUAL_ENV": str(home), "PATH": os.pathsep.join(map(str, path))}
        self.uv("venv", "--python", sys.executable, *options, home)

    def run(self, *command, cwd=None, succeeds=True):
        done = subprocess.run(
            command, cwd=cwd or self.folder, env=self.variables, capture_output=True, text=True
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    def uv(self, *arguments):
        return self.run(sys.executable, "-m", "uv", *arguments)

    def install(self, *requirements):
        self.uv("pip", "install", "--python", self.python, *requirements)

    def execute(self, program, **options):
        (self.folder / "program.py").write_text(program)
        return self.run(self.python, "program.py", **options)


@pytest.fixture
def new_environment(tmp_path):
    return lambda *options: Environment(tmp_path, *options)


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """A wheel for each package, by its short name."""
    builder = Environment(tmp_path_factory.mktemp("wheels"))
    for package in ROOT.glob("packages/*"):
        builder.uv("build", "--wheel", "--out-dir", builder.folder, package)
    return {
        path.name.split("-")[0].removeprefix("plait_"): path
        for path in builder.folder.glob("*.whl")
    }
