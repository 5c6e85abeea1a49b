"""The docs' `python` blocks, and the `$` lines of their `console` blocks, run as written, page by page.

A block whose first line is `# file: NAME` is saved as that file instead, for the blocks after it to use.
"""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from pyvalid.cli import main
from scripts.write_docs import GENERATED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NEEDS_BASICS = re.compile(r"engine[ =]\"?basics|BASiCS(::|_MCMC)|\.(rds|rda|R)\b")


def examples(page):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in blocks if language in ("python", "console") or saved_as(code)]


def saved_as(code):
    return (found := re.match(r"# file: (\S+)", code)) and found[1]


def cases():
    """A page's blocks up to the first that needs BASiCS run everywhere. The whole page runs where it is installed."""
    for page in PAGES:
        blocks = examples(page)
        first = next((at for at, (_, code) in enumerate(blocks) if NEEDS_BASICS.search(code)), len(blocks))
        if first:
            yield pytest.param(page, blocks[:first], id=page.name)
        if first < len(blocks):
            yield pytest.param(page, blocks, id=f"{page.name}-with-basics", marks=pytest.mark.basics)


@pytest.mark.parametrize(("page", "blocks"), list(cases()))
def test_examples_run(page, blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for language, code in blocks:
        if name := saved_as(code):
            Path(name).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE):
                program, *arguments = shlex.split(line, comments=True)
                result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                assert (program, result.exit_code) == ("pyvalid", 0), f"{line}\n{result.output}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme] == []


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_generated_text_is_up_to_date(path):
    assert path.read_text() == GENERATED[path](), "Run scripts/write_docs.py."
