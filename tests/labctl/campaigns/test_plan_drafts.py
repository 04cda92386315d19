"""Editing a plan changes what was asked, and nothing else."""

import re
import tomllib
from pathlib import Path

import pytest

import labctl
from labctl import Refused
from labctl.campaigns.device_names import grid_of_devices, typed_names
from labctl.campaigns.outcomes import Site, places_of
from labctl.campaigns.plan_draft import Block, PlanDraft
from labctl.services.recipe_file import RecipeFile
from labctl.storage.labels import Labels

BY_HAND = '''# Wafer 3
description = """Two lines
[[step]] is not a step here
# nor this a comment"""
devices = [
  ["never", "mind"],  # a list's own line
]

# forming first
[[step]]  # gently
procedure = "forming"
parameters.stop = "-3V"  # from the paper
parameters.points = 41

# the stress
[[step]]
repeat = 2
  # inner
  [[step.step]]
  procedure = "iv"
  # its values
  [step.step.parameters]
  cycles = 3  # few
  stop = 1.0
  [[ step.step ]]
  procedure = "read"

# for all
[labels]
thickness = "7 nm"

[[step]]
procedure = "iv"
grid = { stop = ["1 V", "2 V"] }  # both
# the end'''
INLINE = """sample = "W"
step = [
  # first
  { procedure = "iv" },  # one
  { procedure = "read" },
]
"""


def comments(text):
    return sorted(re.findall(r"#[^\r\n]*", text))


@pytest.mark.parametrize("text", [BY_HAND, BY_HAND.replace("\n", "\r\n"), INLINE])
def test_reordering_keeps_every_value_and_comment(text):
    draft, expected = PlanDraft(text), tomllib.loads(text)
    assert draft.text() == text
    draft.top.steps.reverse()
    expected["step"].reverse()
    assert tomllib.loads(draft.text()) == expected
    assert comments(draft.text()) == comments(text)


def test_edits_reach_every_way_of_writing_a_table():
    draft, expected = PlanDraft(BY_HAND), tomllib.loads(BY_HAND)
    forming, inner, _, last = draft.procedure_steps()
    forming.set_within("parameters", "points", None)
    forming.set_within("parameters", "compliance", "50 uA")
    forming.set("when", "pristine")
    inner.set_within("parameters", "cycles", 5)
    inner.set("when", "alive")
    last.set_within("grid", "stop", ["3 V"])
    draft.top.set("sample", "W3")
    draft.top.set_within("labels", "area", "4 um2")
    steps = expected["step"]
    steps[0] |= {"when": "pristine", "parameters": {"stop": "-3V", "compliance": "50 uA"}}
    steps[1]["step"][0] |= {"when": "alive", "parameters": {"cycles": 5, "stop": 1.0}}
    steps[2]["grid"]["stop"] = ["3 V"]
    expected |= {"sample": "W3", "labels": {"thickness": "7 nm", "area": "4 um2"}}
    assert tomllib.loads(draft.text()) == expected
    assert comments(draft.text()) == comments(BY_HAND)


def test_a_step_takes_its_comments_through_a_loop():
    draft = PlanDraft(BY_HAND)
    forming, inner, *_ = draft.procedure_steps()
    draft.move(forming, 1)
    assert "# forming first\n[[step.step]]  # gently" in draft.text()
    for _ in range(2):
        draft.move(inner, -1)
    first, loop, _ = tomllib.loads(draft.text())["step"]
    assert first == {"procedure": "iv", "parameters": {"cycles": 3, "stop": 1.0}}
    assert [step["procedure"] for step in loop["step"]] == ["forming", "read"]
    assert draft.text().startswith("# Wafer 3")
    with pytest.raises(Refused, match="repeats already"):
        draft.repeat_together(draft.top.steps)


def test_a_users_text_stays_text():
    draft, text = PlanDraft(), 'a"\n[[step]]\n#\\ µ'
    draft.top.set("description", text)
    draft.add(Block.of({"procedure": "iv", "parameters": {"x": text}}))
    step = {"procedure": "iv", "parameters": {"x": text}}
    assert tomllib.loads(draft.text()) == {"description": text, "step": [step]}


def test_a_recipe_saved_elsewhere_finds_its_devices_and_overwrites_no_other_edit():
    Path("wafer.csv").write_text("device,x,y\nA1,0,0\nA2,1,0\n")
    Path("a.toml").write_text('devices = "wafer.csv"\n[[step]]\nprocedure = "read"\n')
    Path("other").mkdir()
    recipe = RecipeFile.read(Path("a.toml"))
    recipe.save(moved := Path("other/b.toml"))
    assert labctl.read_plan(moved) == labctl.read_plan("a.toml")
    assert (recipe.device_after("A1"), recipe.device_after("A2")) == ("A2", "A3")
    assert recipe.for_one_device(Labels("W", "A2")).devices == [
        {"device": "A2", "x": "1", "y": "0"}
    ]
    moved.write_text("# by a colleague\n" + moved.read_text())
    with pytest.raises(Refused, match="changed by another program"):
        recipe.save(moved)


def test_names_and_places():
    assert typed_names("A1, d08..d10;\n B 2 ,") == ["A1", "d08", "d09", "d10", "B 2"]
    with pytest.raises(Refused, match="does not reach B3"):
        typed_names("A1..B3")
    sites = [Site(row["device"], Labels(**row)) for row in grid_of_devices(2, 2)]
    assert [site.name for site in sites] == ["r1c1", "r1c2", "r2c1", "r2c2"]
    assert places_of(sites) == [(0, 0), (1, 0), (0, 1), (1, 1)]
    assert places_of([*sites, Site("A", Labels())]) is None


def test_a_wafer_of_devices_is_written_read_and_shortened_like_a_few():
    rows = [{"device": f'r"{n}\\é', "x": str(n), "top metal": "Pt"} for n in range(150)]
    draft = PlanDraft('devices = ["A1"]  # as probed\n\n[[step]]\nprocedure = "iv"\n')
    draft.top.set("devices", rows)
    again = PlanDraft(draft.text().replace("},\n", "},  # chipped\n", 1)).copy()
    again.top.set("sample", "W3")
    for each in (draft, again, PlanDraft(draft.text()).copy()):
        assert tomllib.loads(each.text())["devices"] == each.top.get("devices") == rows
    assert "# chipped" in again.text()
    draft.top.set("devices", ["B1"])
    assert tomllib.loads(draft.text()) == {"devices": ["B1"], "step": [{"procedure": "iv"}]}


def test_a_saved_recipe_keeps_its_line_ends_and_its_rights():
    path = Path("a.toml")
    path.write_bytes(b'[[step]]\r\nprocedure = "read"\r\n')
    path.chmod(0o660)
    rights, recipe = path.stat().st_mode, RecipeFile.read(path)
    recipe.draft.top.set("sample", "W3")
    recipe.save(path)
    assert labctl.read_plan(path).sample == "W3"
    assert path.read_bytes().count(b"\r\n") == path.read_bytes().count(b"\n")
    assert path.stat().st_mode == rights
