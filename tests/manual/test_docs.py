"""The manual's `console` and `python` blocks run. Its `sh` blocks need hardware or time."""

import re
import runpy
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest

from labctl.learning.rules.base import RULES

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(console|python)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(CHECKOUT).as_posix()


def marked(page):
    return pytest.param(page, marks=[pytest.mark.slow] if page.parent.name == "tutorials" else [])


@pytest.mark.parametrize(
    "page", [marked(p) for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=name_of
)
def test_examples_run(page, cli, sim_bench):
    shutil.copytree(CHECKOUT / "examples", "examples")
    names = {"__name__": "example"}
    for _, language, text in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(textwrap.dedent(text), names)
            continue
        for line in text.strip().splitlines():
            program, *words = shlex.split(line, comments=True)
            outcome = cli(*words)
            assert (program, outcome.code) == ("labctl", 0), f"{line}: {outcome.err}"
    for name, function in names.items():
        if name.startswith("test_"):
            function(sim_bench)


def anchors_in(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, CHECKOUT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_reference_page_is_current(monkeypatch):
    monkeypatch.setattr(RULES, "plugged_in", {})
    script = runpy.run_path(str(CHECKOUT / "scripts" / "write_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run scripts/write_reference.py"
