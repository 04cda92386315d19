"""The Set-up tab, the bench bar and the data folder."""

import threading
import tomllib
from pathlib import Path

import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFileDialog

import labctl
from instruments.core.clock import VirtualClock
from labctl.benches import doctor
from labctl.benches.bench_file import simulated_counterpart
from labctl.benches.connect import in_process_opener, open_rig
from labctl.benches.rig import Rig

LIVE = """# The rig by the window
[analyser]
model = "b1500"
address = "GPIB0::17::INSTR"  # the grey cable

[terminals]
top = { smu = 3 }
bottom = { smu = 4 }

[device.limits]
top = { voltage = ["-2 V", "2 V"], current = "1 mA" }  # 3 V killed W2
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def live_file(tmp_path, monkeypatch, rigs):
    """It says that it is real. Checks, like runs, get emulators and never VISA."""

    def rig_for(spec):
        return Rig(spec, simulated_counterpart(spec, "resistor").preset, VirtualClock(), 1)

    def reach(spec, *_):
        return in_process_opener(rig := rig_for(spec)), rig.clock

    def open_spec(spec, *_, **__):
        rigs.append(rig := rig_for(spec))
        return open_rig(spec, rig, 1)

    monkeypatch.setattr(doctor, "reach_over_visa", reach)
    monkeypatch.setattr(doctor, "open_spec", open_spec)
    monkeypatch.setattr(doctor, "_examine_library", lambda _: doctor.Finding("VISA", True, ""))
    (path := tmp_path / "rig.toml").write_text(LIVE, encoding="utf-8")
    return path


def guide_of(user, page="start"):
    window = user.window
    window.tabs.setCurrentWidget(window.set_up)
    window.set_up.guide.go_to(getattr(window.set_up.guide, page))
    return window.set_up.guide


def retype(user, field, text):
    field.selectAll()
    user.qtbot.keyClicks(field, text)


def verdict(user, guide):
    user.until(lambda: guide.verdict.text() != "Checking…")
    return guide.verdict.text()


def outcome(user, check):
    user.until(lambda: check.outcome and "Checking" not in check.outcome)
    return check.outcome


def test_from_a_served_address_to_a_checked_resistor_and_a_run(start):
    user = start("")
    window = user.window
    assert window.panel.run.isVisible() and window.bench_bar.set_up.isVisible()
    window.bench_bar.set_up.click()
    guide = window.set_up.guide
    guide.start.new.click()
    with labctl.serve("sim:b1500:resistor") as served:
        user.qtbot.keyClicks(guide.instruments.address, f'"{served.addresses["b1500"]}",')
        user.qtbot.keyClick(guide.instruments.address.lineEdit(), Qt.Key.Key_Return)
        user.until(lambda: "analyser" in guide.instruments.removers)
        assert "SIMULATED" in guide.instruments.news.text()

        guide.go_to(guide.device)
        user.pick(guide.device.presets, "Oxide RRAM")
        user.until(lambda: guide.device.fields["device.set.voltage"].text() == "-1.5 V")
        assert verdict(user, guide).startswith("State the lowest voltage")
        assert not guide.save.isEnabled()
        for key, text in {"voltage.0": "-2", "voltage.1": "1.6", "current": "5 mA"}.items():
            user.qtbot.keyClicks(guide.device.fields[f"device.limits.top.{key}"], text)
        assert "SIMULATED" in verdict(user, guide)
        assert guide.advice.text() == "Reset pulse height, 1.85 V, is beyond the limits."

        guide.next.click()  # the emulator has a selector, of which the file says nothing yet
        guide.check.measure.click()
        assert outcome(user, guide.check).startswith("SIMULATED. Mend")
        assert "selector" in guide.check.findings[-1].detail
        guide.go_to(guide.wiring)
        retype(user, guide.wiring.channels["top"]["pulser"], "101")
        retype(user, guide.wiring.channels["top"]["selector"], "0")
        guide.go_to(guide.check)
        assert not guide.check.findings
        guide.check.measure.click()
        assert outcome(user, guide.check).startswith("SIMULATED. The resistor reads as it should")

        guide.connect_button.click()
        user.until(lambda: window.station.connection)
        assert window.bench_bar.badge.text() == "SIMULATED"
        assert window.bench_bar.names.currentText() == "bench.toml"
        assert not window.bench_bar.set_up.isVisible()
        job = user.run("iv", stop="0.1 V", points="3")
        user.finish()
        window.release()
    assert job.state == "finished" and labctl.load(job.path).simulated
    written = tomllib.loads(Path("bench.toml").read_text(encoding="utf-8"))
    assert written["terminals"]["top"] == {"smu": 3, "pulser": 101, "selector": 0}


def two_addresses(visa_library):
    return "GPIB0::17::INSTR", "ASRL1"


def test_a_search_only_lists_addresses(start, monkeypatch):
    identifying = "labctl.benches.setting_up.identifying"
    monkeypatch.setattr(f"{identifying}.list_addresses", two_addresses)
    monkeypatch.setattr(f"{identifying}.identify", None)
    user = start()
    page = guide_of(user, "instruments").instruments
    page.search.click()
    user.until(lambda: page.address.count() == 2)
    page.unasked.menu().aboutToShow.emit()
    next(each for each in page.unasked.menu().actions() if "B1500A" in each.text()).trigger()
    assert page.fields["analyser.address"].text() == "GPIB0::17::INSTR"


def test_a_file_is_edited_with_its_comments_and_reconnecting_is_offered(start, live_file):
    user = start(str(live_file))
    guide, station = guide_of(user, "device"), user.window.station
    current = guide.device.fields["device.limits.top.current"]
    assert "It is in use" in verdict(user, guide) and current.text() == "1 mA"
    retype(user, current, "200")
    assert "Give the unit" in verdict(user, guide) and not guide.save.isEnabled()
    user.qtbot.keyClicks(current, "u")
    verdict(user, guide)
    guide.save.click()
    user.until(lambda: "has changed" in user.window.bench_bar.instruments.whole)
    assert live_file.read_text(encoding="utf-8") == LIVE.replace("1 mA", "200 µA")
    assert "until you reconnect" in guide.advice.text()
    guide.connect_button.click()
    user.until(lambda: "It is in use" in guide.verdict.text())
    assert station.connection.spec.layout.profile.limits["top"].current == 200e-6


def test_edits_outlast_the_window_and_are_not_dropped_unasked(start, live_file):
    user = start(str(live_file))
    user.qtbot.keyClicks(guide_of(user, "text").text.text, "[")
    user.window.release()
    guide = guide_of(user := start())
    assert "not valid TOML" in verdict(user, guide)
    guide.start.new.click()
    guide.editor.question.no.click()
    assert guide.editor.draft.text == f"[{LIVE}" and live_file.read_text(encoding="utf-8") == LIVE


def test_a_live_check_asks_for_a_resistor_and_never_runs_beside_a_run(start, live_file, rigs, hold):
    user = start(str(live_file))
    window, check = user.window, guide_of(user, "check").check

    def answer(yes):
        check.measure.click()
        user.until(lambda: check.question)
        assert "resistor of 10 kΩ, NOT YOUR SAMPLE" in check.question.text()
        (check.question.yes if yes else check.question.defaultButton()).click()

    answer(False)
    assert window.station.connection and len(rigs) == 1
    job = user.run("hold")
    user.until(lambda: window.question)
    window.question.yes.click()
    user.until(lambda: window.station.feed)
    answer(True)
    assert "busy" in check.outcome and job.state == "running" and len(rigs) == 1
    hold.set()
    user.finish()
    answer(True)
    assert window.bench_bar.badge.text() == "LIVE"
    assert outcome(user, check).startswith("The resistor reads as it should. Put the sample back")


def test_outputs_off_stops_a_check_before_its_voltage(start, live_file, rigs, monkeypatch):
    opening, go_on, open_spec = threading.Event(), threading.Event(), doctor.open_spec

    def open_slowly(*given, **options):
        opening.set()
        go_on.wait(20)
        return open_spec(*given, **options)

    monkeypatch.setattr(doctor, "open_spec", open_slowly)
    monkeypatch.setattr(doctor, "_examine_resistor", lambda *_: pytest.fail("it was applied"))
    user = start(str(live_file))
    window, check = user.window, guide_of(user, "check").check
    check.measure.click()
    user.until(lambda: check.question)
    check.question.yes.click()
    user.until(opening.is_set)
    window.bench_bar.off.click()
    window.station.measuring.compute(tuple, lambda _: go_on.set(), print, "behind the stop")
    assert outcome(user, check).startswith("The check was stopped")
    user.until(lambda: not window.station.measuring.busy)
    assert window.station.idle and not window.notice.isVisible()


def test_the_bench_bar_speaks_plainly_and_a_slip_leaves_a_live_bench_alone(start, live_file):
    user = start("sim:b1500:rram")
    bar, station = user.window.bench_bar, user.window.station
    assert (bar.names.currentText(), bar.devices.currentText()) == (
        "Simulated B1500A",
        "Oxide RRAM",
    )
    user.pick(bar.names, "Simulated B1500A with WGFMU")
    user.until(lambda: station.connection)
    assert station.connection.name == "sim:b1500-wgfmu:rram"
    user.connect(str(live_file))
    assert not bar.devices.isVisible()
    user.pick(bar.names, "Simulated 4200A")
    assert bar.badge.text() == "LIVE" and "Still on rig.toml" in bar.instruments.whole


def test_the_data_folder_is_used_shown_and_remembered(start, tmp_path):
    user = start()
    assert user.window.set_up.data_folder.text().endswith("runs")
    (folder := tmp_path / "W3 & W4").mkdir()
    user.window.set_up.data_folder.click()
    user.window.findChild(QFileDialog).filesSelected.emit([str(folder)])
    user.window.release()

    user = start()
    assert user.window.set_up.data_folder.text().endswith("W3 && W4")
    job = user.run("iv", stop="0.1 V", points="3")
    user.finish()
    assert job.path.parent == folder
    user.window.tabs.setCurrentWidget(user.window.browser)
    assert user.window.browser.list.folder == folder
    user.window.release()
    folder.rename(tmp_path / "unplugged")
    assert "is not there" in start().window.notice.message.text()
