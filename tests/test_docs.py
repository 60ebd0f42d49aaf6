"""Every link in the Markdown files leads somewhere, and so does every doc that the code names."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *ROOT.glob("examples/*/README.md")]
SOURCES = "action", "app", "collector", "deploy", "estimators", "events", "exporters", "monitor", "workbench"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def links(page):
    found = re.findall(r'\]\(([^)\s]+)\)|(?:src|srcset)="([^"]+)"', prose(page))
    return [link for link in map("".join, found) if not re.match(r"\w+://", link)]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert set((ROOT / "docs").rglob("*.md")) - listed == set()


def test_docs_that_the_code_names_exist():
    files = [ROOT / "pyproject.toml", *(each for name in SOURCES for each in (ROOT / name).rglob("*"))]
    texts = (
        each.read_text() for each in files if each.suffix in (".py", ".toml", ".yml", ".yaml", ".libsonnet")
    )
    named = {path for text in texts for path in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
