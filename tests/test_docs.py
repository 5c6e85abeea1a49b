"""The docs' `python` blocks, and the `$` lines of their `console` blocks, run as written, page by page."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from pyvalid.cli import COMMANDS, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def case(page):
    needs_r = any(re.search(r"basics\b[^-]|basics-patched|\.rds", code) for _, code in examples(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.basics] * needs_r)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in re.findall(r"^\$ (.*)", code.replace("\\\n", " "), re.MULTILINE):
            program, *arguments = shlex.split(line, comments=True)
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert (program, result.exit_code) == ("pyvalid", 0), f"{line}\n{result.output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]*)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_page_and_command_is_listed():
    readme, reference = PAGES[0].read_text(), (ROOT / "docs/reference/api.md").read_text()
    assert [page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme] == []
    assert [command for command in COMMANDS if f"`{command}" not in reference] == []
