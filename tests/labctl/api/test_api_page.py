import re
import runpy
from pathlib import Path

import labctl

CHECKOUT = Path(__file__).parents[3]
SCRIPT = runpy.run_path(str(CHECKOUT / "scripts" / "write_api.py"))
MODULES = "torch", "benches", "plugins"  # the last is the group of entry points


def test_the_page_is_current():
    assert SCRIPT["PAGE"].read_text("utf-8") == SCRIPT["page"](), "run scripts/write_api.py"


def test_every_public_name_starts_by_saying_what_it_is_for():
    docs = {name: SCRIPT["own_doc"](thing) for name, thing in SCRIPT["public_names"]().items()}
    unclear = re.compile(r"$|`|(With|For|It|Returns|Never|If|When)\b")
    assert [name for name, doc in docs.items() if unclear.match(doc)] == []


def test_the_manual_and_the_examples_use_only_public_names():
    pages = [CHECKOUT / "README.md", *(CHECKOUT / "docs").rglob("*.md")]
    for path in [*pages, *(CHECKOUT / "examples").rglob("*.py")]:
        if path.name != "architecture.md":
            text = path.read_text("utf-8")
            names = set(re.findall(r"(?<![\w/.-])labctl\.(\w+)", text))
            assert names <= {*labctl.__all__, *MODULES}, path
            packages = "labctl|instruments|procedures|simulated_backends"
            modules = set(re.findall(rf"^\s*(?:from|import) ((?:{packages})\S*)", text, re.M))
            assert modules <= {"labctl", "labctl.torch"}, path
