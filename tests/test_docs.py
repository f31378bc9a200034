"""The README and the manual: their code runs, their links hold, and their lists are whole."""

import pkgutil
import re
import shlex
from pathlib import Path

import pytest

import causalfair as cf
from causalfair.cli import main
from causalfair.generative.scenarios import SCENARIOS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
DECIMAL = re.compile(r"-?\d+\.\d+")
# "Holm (1979)", "Holm, S. (1979)", "Pearl's (2000)", "(Lee, 2009)" and "Agarwal et al., 2018".
CITATION = re.compile(
    r"([A-ZÀ-Ž][\w'’-]+?)(?:['’]s)?(?:,(?: ?-?[A-Z]\.)+| et al\.| and others)?"
    r"(?: \(|, )((?:19|20)\d\d)[a-z]?[);]"
)


def text(path):
    return path.read_text(encoding="utf-8")


def prose(page):
    return BLOCK.sub("", text(page))


def named(path):
    return path.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text(page))], ids=named)
def test_code_in_a_page(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(text(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for command in re.findall(r"^\$ causalfair (.*)", code.replace("\\\n", ""), re.MULTILINE):
            assert main(shlex.split(command)) == 0
    if page.parent.name == "tutorials":
        quoted, printed = (set(DECIMAL.findall(each)) for each in (prose(page), capsys.readouterr().out))
        assert quoted and quoted - printed == set()


@pytest.mark.parametrize("page", PAGES, ids=named)
def test_links_lead_somewhere(page):
    """The site holds only docs/. Its strict build checks the anchors."""
    home = ROOT if page.parent == ROOT else DOCS
    targets = [page.parent / each for each in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose(page))]
    assert [each for each in targets if not (each.exists() and each.resolve().is_relative_to(home))] == []


def test_every_page_is_in_the_menu():
    listed = re.findall(r"\S+\.md$", text(ROOT / "mkdocs.yml"), re.MULTILINE)
    assert sorted(listed) == sorted(page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md"))


def test_the_api_reference_has_every_public_name():
    paths = re.findall(r"^::: (\S+)", "".join(map(text, (DOCS / "api").glob("*.md"))), re.MULTILINE)
    shown = [pkgutil.resolve_name(path) for path in paths]
    public = {name: getattr(module, name) for module in (cf, cf.models) for name in module.__all__}
    assert set(public) - set(re.findall(r"\w+", text(DOCS / "api.md"))) == set()
    unshown = {name for name, each in (public | SCENARIOS).items() if each not in shown}
    assert unshown == {"models", "scenarios"}  # Their members are shown.


def test_the_bibliography_has_every_work_that_is_cited():
    entries = re.findall(r"^- (.*?) \((\d{4})\)", text(DOCS / "bibliography.md"), re.MULTILINE)
    listed = {(author, year) for authors, year in entries for author in re.split(r",? ", authors)}
    files = [*PAGES, *(ROOT / "causalfair").rglob("*.py"), *(ROOT / "examples").glob("*.py")]
    cited = {each for file in files for each in CITATION.findall(re.sub(r"[\s#]+", " ", text(file)))}
    assert len(cited) > 50
    assert cited - listed == set()
