"""Each message that docs/errors.md quotes is the one that the code above it raises."""

import re
import runpy
from pathlib import Path

import pytest

PAGE = (Path(__file__).parent.parent / "docs/errors.md").read_text(encoding="utf-8")
IMPORTS = re.search(r'```python title="sketch"\n(.*?)```', PAGE, re.DOTALL)[1]
CASE = r'^### ([^\n]*)\n\n```python title="model.py"\n(.*?)```\n\n```text\n(.*?)```'
CASES = {title: rest for title, *rest in re.findall(CASE, PAGE, re.DOTALL | re.MULTILINE)}


def on_one_line(text):
    return " ".join(text.split())


def test_every_example_is_checked():
    assert len(CASES) == PAGE.count("```text") == PAGE.count('title="model.py"') > 0


@pytest.mark.filterwarnings("error::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("title", CASES)
def test_the_message_is_the_real_one(title, tmp_path, monkeypatch):
    code, quoted = CASES[title]
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "model.py").write_text(code, encoding="utf-8")
    exec(IMPORTS, names := {})
    try:
        runpy.run_path(str(path), names, "__main__")
    except Exception as error:
        message = " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", [])])
    else:
        pytest.fail("Nothing was raised.")
    pattern = ".*".join(re.escape(piece.strip()) for piece in on_one_line(quoted).split("..."))
    assert re.fullmatch(pattern, on_one_line(message)), message
