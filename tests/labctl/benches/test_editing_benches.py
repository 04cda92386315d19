"""Editing a bench file value by value. Python's own TOML parser reads it back."""

import sys
import tomllib
from pathlib import Path

import pytest
import tomli_w

from instruments.core.errors import Aborted, Refused
from instruments.core.wiring import Terminal
from labctl.benches.bench_file import read_bench
from labctl.benches.driver_spec import Survey
from labctl.benches.instrument_tables import all_drivers
from labctl.benches.locks import serving
from labctl.benches.operators import BY_HAND
from labctl.benches.presets import load_preset, preset_names
from labctl.benches.setting_up.draft import BenchDraft
from labctl.benches.setting_up.entries import all_entries, limit_entries, limited_terminals
from labctl.benches.setting_up.identifying import FoundInstrument, identify
from labctl.benches.setting_up.proposing import bench_text
from labctl.benches.setting_up.saving import review, save

B1500 = FoundInstrument("b1500", "GPIB0::17::INSTR", "B1500A", Survey(smus=(3, 4, 5)))
EXAMPLES = sorted((Path(__file__).parents[3] / "examples" / "benches").glob("*.toml"))
WRITTEN = {path.name: path.read_text(encoding="utf-8") for path in EXAMPLES}
WRITTEN["init"] = bench_text([B1500], None)
WRITTEN["sections"] = tomli_w.dumps(tomllib.loads(WRITTEN["1t1r.toml"]))
WRITTEN["dotted"] = """analyser.model = "b1500"  # ours
analyser.address = "GPIB0::17::INSTR"
[terminals]
top.smu = 3
bottom = "ground"
[device]
read.voltage = "0.1 V"  # as in the paper
limits.top.voltage = ["-1 V", "1 V"]
limits.top.current = 1e-3
"""


def comments(text):
    return [line[line.index("#") :] for line in text.splitlines() if "#" in line]


def enter(draft, **texts):
    entries = {each.key.replace(".", "_"): each for each in all_entries(draft)}
    for key, text in texts.items():
        entries[key].enter(draft, text)


def with_limits(draft):
    for terminal in limited_terminals(draft):
        for entry, text in zip(limit_entries(terminal), ("-5", "5V", "5 ma"), strict=True):
            entry.enter(draft, text)
    return draft


@pytest.fixture
def draft(tmp_path):
    made = BenchDraft.new(tmp_path / "bench.toml")
    made.add_instrument(B1500)
    return made


@pytest.mark.parametrize("name", WRITTEN)
def test_edits_change_their_own_values_and_keep_every_comment(name):
    draft, expected = BenchDraft(Path(name), WRITTEN[name], None), tomllib.loads(WRITTEN[name])
    device, drive = expected.setdefault("device", {}), draft.terminal_for("drive")
    enter(draft, device_read_time="3ms", device_name='a "b" \\', pulses_series_resistor="2k")
    device.setdefault("read", {})["time"], device["name"] = "3 ms", 'a "b" \\'
    expected.setdefault("pulses", {})["series_resistor"] = "2 kΩ"
    for entry, text in zip(limit_entries(drive), ("-1.25", "1", "7uA"), strict=True):
        entry.enter(draft, text)
    device.setdefault("limits", {})[drive] = {"voltage": ["-1.25 V", "1 V"], "current": "7 µA"}
    draft.wire(drive, Terminal(ground=True))
    expected.setdefault("terminals", {})[drive] = "ground"
    assert tomllib.loads(draft.text) == expected
    assert comments(draft.text) == comments(WRITTEN[name])

    for instrument in draft.instruments():
        draft.remove_instrument(instrument)
    assert not {"analyser", "instruments", "matrix"} & tomllib.loads(draft.text).keys()
    whole_lines = [line for line in WRITTEN[name].splitlines() if line.startswith("#")]
    assert set(whole_lines) <= set(draft.text.splitlines())


def test_a_comment_stays_above_the_table_that_it_is_about(draft):
    draft.put(("visa_library",), "@py")
    draft.set_gate(True)
    draft.start_from("rram", load_preset("rram").device)
    lines = with_limits(draft).text.splitlines()
    for heading, word in (("[terminals]", "terminal"), ("[device]", "defaults")):
        assert word in lines[lines.index(heading) - 1]
    assert "limits" in lines[lines.index("[device.limits]") - 1]
    assert 'top = { voltage = ["-5 V", "5 V"], current = "5 mA" }' in lines


@pytest.mark.parametrize("preset", preset_names())
def test_a_preset_gives_conditions_but_never_a_limit(draft, preset):
    profile = load_preset(preset).device
    draft.start_from(preset, profile)
    assert not draft.get("device", "limits") and not draft.get("device", "forming")
    with pytest.raises(Refused, match="State the lowest voltage on 'top'"):
        review(draft.path, draft.text)
    taken = review(draft.path, with_limits(draft).text).spec.layout.profile
    assert (taken.read, taken.set, taken.reset) == (profile.read, profile.set, profile.reset)
    assert bool(taken.select_gate) == bool(profile.select_gate)


def test_the_stand_in_for_dry_runs_fits_the_device_and_never_replaces_a_twin(draft):
    draft.start_from("1t1r", load_preset("1t1r").device)
    assert draft.get("simulation", "device") == "1t1r"
    draft.set_gate(False)
    assert "gate" not in draft.text and not draft.get("simulation")
    draft.put(("simulation", "device"), "twin.toml")
    draft.start_from("rram", load_preset("rram").device)
    assert draft.get("simulation", "device") == "twin.toml"


@pytest.mark.parametrize("model", all_drivers())
def test_every_model_can_be_added_with_the_options_that_it_needs(draft, model):
    draft.add_instrument(
        FoundInstrument(model, BY_HAND if model == "manual" else "GPIB0::5::INSTR")
    )
    assert len(review(draft.path, with_limits(draft).text).spec.file.tables()) == 2


def test_a_terminal_stays_on_its_source_when_an_analyser_is_added(tmp_path):
    draft = with_limits(BenchDraft.new(tmp_path / "bench.toml"))
    draft.add_instrument(FoundInstrument("k2400", "GPIB0::24::INSTR"))
    draft.add_instrument(B1500)
    draft.set_gate(True)
    draft.connect("gate", "analyser")
    wired = review(draft.path, with_limits(draft).text).spec.layout.terminals
    assert (wired["top"].instrument, wired["top"].smu) == ("k2400", 1)
    assert (wired["gate"].instrument, wired["gate"].smu) == ("b1500", 3)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"device_limits_top_current": "100"}, "Largest current in 'top': Give the unit"),
        ({"device_limits_top_voltage_0": "1 V"}, "0 V must lie between"),
        ({"device_set_voltage": "1,5"}, "Set voltage: '1,5' has a comma"),
        ({"device_forming_voltage": "3"}, "Forming compliance is missing"),
        ({"pulses_voltage_limit": "3"}, "Say what limits the current of pulses"),
    ],
)
def test_a_mistake_is_named_as_the_form_names_it_and_is_never_saved(draft, values, message):
    enter(with_limits(draft), **values)
    with pytest.raises(Refused, match=message):
        save(draft.path, draft.text, None)
    assert not list(draft.path.parent.glob("*bench*"))


def test_served_addresses_make_a_bench_simulated_and_do_not_mix_with_others(draft):
    address = f"TCPIP::{draft.path.parent.name}.invalid::1::SOCKET"  # only its lock is looked at
    with serving(address):
        with pytest.raises(Refused, match="all real or all simulated"):
            draft.add_instrument(FoundInstrument("infiniivision", address))
        draft.start_from("rram", load_preset("rram").device)
        enter(with_limits(draft), analyser_address=address)
        save(draft.path, draft.text, None)
    spec = read_bench(draft.path)
    assert spec.layout.simulated and not spec.emulated


def test_a_stopped_enquiry_opens_nothing(monkeypatch):
    monkeypatch.setattr("labctl.benches.setting_up.identifying.Link", None)
    with pytest.raises(Aborted):
        identify("never opened", should_stop=lambda: True)


def test_saving_keeps_line_ends_and_another_programs_changes(draft, monkeypatch):
    path = draft.path
    path.write_bytes(b"\xef\xbb\xbf" + WRITTEN["1t1r.toml"].replace("\n", "\r\n").encode())
    draft = BenchDraft.of_file(path)
    enter(draft, device_limits_top_current="2 mA")
    with pytest.raises(Refused, match="already exists"):
        save(path, draft.text, None)
    before = path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(Refused, match="No space"):
        patch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "full")))
        save(path, draft.text, draft.stored)
    assert path.read_bytes() == before and not list(path.parent.glob(".bench*"))

    save(path, draft.text, draft.stored)
    assert path.read_bytes() == before[3:].replace(b'current = "1 mA"', b'current = "2 mA"')
    with pytest.raises(Refused, match="Another program has changed"):
        save(path, draft.text + "# mine\n", draft.stored)


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges there")
def test_saving_through_a_link_changes_the_shared_file(draft, tmp_path):
    save(draft.path, with_limits(draft).text, None)
    draft.path.chmod(0o640)
    (link := tmp_path / "link.toml").symlink_to(draft.path)
    save(link, draft.text + "# mine\n", draft.text)
    assert link.is_symlink() and draft.path.read_text(encoding="utf-8").endswith("# mine\n")
    assert draft.path.stat().st_mode & 0o777 == 0o640
