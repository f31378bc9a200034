"""The code in the README and the docs runs as written."""

import re
import shlex
from pathlib import Path

import pytest

import causalfair as cf
from causalfair.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text(path):
    return path.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text(page))], ids=lambda path: path.name
)
def test_code_in_a_page(page):
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(text(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for command in re.findall(r"^\$ causalfair (.*)", code.replace("\\\n", ""), re.MULTILINE):
            assert main(shlex.split(command)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", BLOCK.sub("", text(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_has_every_public_name():
    words = set(re.findall(r"\w+", text(ROOT / "docs" / "api.md")))
    assert {*cf.__all__, *cf.models.__all__} <= words
