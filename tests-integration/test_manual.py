"""The manual and the READMEs are true: their code runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
READMES = [ROOT / "README.md", *sorted(ROOT.glob("packages/*/README.md"))]
PAGES = [*READMES, *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"^```text\n(.*?)^```", re.MULTILINE | re.DOTALL)
QUOTING = {"first-fit.md", "first-model.md", "slow.md"}  # Their text blocks are what they print.


def script_of(page):
    """The page's code, at the line numbers that it has on the page."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


def name_of(page):
    return str(page.relative_to(ROOT))


def words_of(output):
    return re.sub(r"\w+\.py:\d+", "PLACE", " ".join(output.split()))


@pytest.mark.parametrize("page", list(filter(script_of, PAGES)), ids=name_of)
def test_the_blocks_of_a_page_run_as_one_script(page, tmp_path):
    (tmp_path / "page.py").write_text(script_of(page), encoding="utf-8")
    environment = {**os.environ, "MPLBACKEND": "agg"}
    run = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    if page.name in QUOTING:
        for quoted in OUTPUT.findall(page.read_text(encoding="utf-8")):
            assert words_of(quoted) in words_of(run.stdout)


def test_no_python_block_is_fenced_so_that_it_would_not_run():
    for page in PAGES:
        fences = re.findall(r"^.*```[Pp]y.*", page.read_text(encoding="utf-8"), re.MULTILINE)
        allowed = {"```python", '```python title="sketch"'}
        if page.name == "errors.md":  # test_quoted_errors.py runs these.
            allowed.add('```python title="model.py"')
        assert set(fences) <= allowed, name_of(page)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", READMES, ids=name_of)
def test_the_links_of_a_readme_lead_somewhere(page):
    """MkDocs checks those of the manual."""
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", prose):
        assert (page.parent / path).exists(), path
        assert not anchor or anchor in anchors_of(page.parent / path), f"{path}#{anchor}"
