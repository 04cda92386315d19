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


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=name_of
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


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_page_is_current(monkeypatch):
    monkeypatch.setattr(RULES, "plugged_in", {})
    script = runpy.run_path(str(CHECKOUT / "scripts" / "write_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["page"](), "run scripts/write_reference.py"
