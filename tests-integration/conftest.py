"""Empty environments, and the wheels and the clone that are installed in them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# A slow index must make a test slow, and not make it fail.
PATIENCE = {
    "PIP_DEFAULT_TIMEOUT": "300",
    "PIP_RETRIES": "10",
    "UV_HTTP_TIMEOUT": "300",
    "UV_HTTP_RETRIES": "10",
}


def up_to_a_prompt(terminal):
    shown = b""
    while not shown.endswith((b">>> ", b"... ")):
        shown += os.read(terminal, 4096)
    return shown.decode()


class Environment:
    """An empty virtual environment, and an empty folder to work in, outside the checkout."""

    def __init__(self, folder, *options):
        self.folder, home = folder, folder / "venv"
        programs = home / ("Scripts" if os.name == "nt" else "bin")
        self.python = programs / "python"
        path = [programs, Path(sys.executable).parent, os.environ["PATH"]]
        self.variables = PATIENCE | {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTHON", "UV_PYTHON"))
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

    def installed(self):
        """The name of each distribution."""
        listing = self.uv("pip", "freeze", "--python", self.python)
        return set(re.findall(r"^([\w.-]+)(?:==| @ )", listing, re.MULTILINE))

    def execute(self, program, **options):
        (self.folder / "program.py").write_text(program)
        return self.run(self.python, "program.py", **options)

    def paste(self, program):
        """Give all that a terminal shows when a program is typed at the basic prompt."""
        keyboard, terminal = os.openpty()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
        settings = {"HOME": str(self.folder), "TERM": "vt100", "PYTHON_BASIC_REPL": "1"}
        options = {"cwd": self.folder, "env": self.variables | settings, **streams}
        with subprocess.Popen([self.python, "-q"], **options) as prompt:
            os.close(terminal)
            try:
                shown = up_to_a_prompt(keyboard)
                for line in program.splitlines():
                    os.write(keyboard, f"{line}\n".encode())
                    shown += up_to_a_prompt(keyboard)
            finally:
                prompt.kill()
                os.close(keyboard)
        return shown


@pytest.fixture
def new_environment(tmp_path):
    return lambda *options: Environment(tmp_path, *options)


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """A wheel for each package, by its short name, and one for the whole, named ``plait``."""
    builder = Environment(tmp_path_factory.mktemp("wheels"))
    builder.uv("build", "--all-packages", "--wheel", "--out-dir", builder.folder, ROOT)
    return {
        path.name.split("-")[0].removeprefix("plait_"): path
        for path in builder.folder.glob("*.whl")
    }


@pytest.fixture(scope="session")
def clone(tmp_path_factory):
    """A git repository of the packages as they stand, whatever the checkout has committed."""
    folder = tmp_path_factory.mktemp("clone")
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "tests")
    for part in ("packages", "docs/examples"):
        shutil.copytree(ROOT / part, folder / part, ignore=unwanted)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables["GIT_CONFIG_GLOBAL"] = os.devnull  # No signing, and no hooks of the user's.
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--message=The working tree"]):
        subprocess.run([*git, *words], cwd=folder, env=variables, check=True)
    return folder
