"""Forms."""

import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from PyQt6.QtWidgets import QApplication

import labctl
from labctl.gui import theme
from labctl.gui.measure.form import Form
from labctl.plugins.procedures import all_procedures


def test_every_procedure_has_a_form(qtbot):
    for kind in all_procedures().values():
        form = Form(kind)
        assert form.fields.keys() == kind.declared().keys()
        assert (form.values(), form.first_mistake()) == ({}, "")


def test_values_are_read_or_refused_as_they_are_typed(start, qtbot):
    user = start("sim:b1500:fe-diode")
    panel = user.panel
    user.fill("pulse")
    profile = panel._station.connection.spec.layout.profile
    assert panel.form.fields["set_amplitude"].placeholderText() == f"{profile.set.amplitude} V"

    qtbot.keyClicks(field := panel.form.fields["set_amplitude"], "1,5 V")
    assert "comma" in panel.verdict.text() and field.property("wrong")
    assert not panel.run.isEnabled()
    field.setText("30 V")
    assert "outside the device's limits" in user.verdict() and not panel.run.isEnabled()

    user.fill("pulse", set_width="100ns", set_pulses="1", reset_pulses="0")
    panel.run.click()
    user.finish()
    assert labctl.load(user.window.queue.jobs[0].path).parameters["set_width"] == 1e-7


def test_the_preview_gives_the_waveform_and_the_duration(start):
    user = start()
    assert user.fill("iv", stop="1 V", points="10", delay="1 s", cycles="3").startswith("Applies")
    user.until(lambda: user.panel.preview.outline)
    _, volts = user.panel.preview.outline.lines["top"]
    assert np.unique(volts) == pytest.approx(np.linspace(0, 1, 10))
    user.until(lambda: "On instruments: about" in user.panel.preview.readout.whole)
    assert float(user.panel.preview.readout.whole.split()[3]) == pytest.approx(30, rel=0.03)


def test_passing_through_the_bench_list_keeps_the_device(start):
    window = start().window
    connection = window.station.connection
    window.bench_bar.names.activated.emit(window.bench_bar.names.currentIndex())
    assert window.station.connection is connection


def test_a_procedure_that_does_not_fit_offers_its_own_bench(start):
    user = start()
    assert user.fill("transfer") and not user.panel.run.isEnabled()
    user.panel.offer.click()
    user.until(lambda: user.panel.verdict.text().startswith("Applies"))
    assert user.window.station.connection.name == "sim:b1500:transistor"


@pytest.mark.skipif(sys.platform == "win32", reason="the command is quoted for cmd.exe there")
def test_copies_repeat_the_run(start, cli):
    user = start()
    notes = """--it's "odd"; $(x) `y` \\ é"""
    user.window.labels_bar.note.text.setText(notes)
    user.panel.choose("iv", {"stop": "300 mV", "points": "3"})
    user.choose("Copy as command")
    outcome = cli(*shlex.split(QApplication.clipboard().text())[1:], "--json")
    user.choose("Copy as Python")
    exec(QApplication.clipboard().text(), names := {})
    for run in (labctl.load(outcome.json["file"]), names["run"]):
        assert (run.notes, run.parameters["stop"], run.bench) == (notes, 0.3, "sim:b1500:resistor")


def test_values_presets_layout_and_theme_are_remembered(start):
    first = start()
    first.panel.choose("retention", {"points": "7"})
    first.panel.presets.save("a/b: quick")
    first.panel.form.fill({"duration": "2 h", "spacing": "linear"})
    first.window.set_dark(True)
    first.window.resize(780, 700)
    first.window.close()
    first.until(lambda: not first.window.isVisible())
    theme.apply(theme.LIGHT)

    second = start("")
    assert second.window.station.connection.name == "sim:b1500:resistor"
    assert second.panel.form.values() == {"duration": "2 h", "spacing": "linear"}
    assert theme.current() is theme.DARK
    assert second.window.height() == first.window.height()
    second.panel.presets.load("a/b: quick")
    assert second.panel.form.values() == {"points": "7"}


def test_own_procedures_are_loaded_from_a_file(start):
    Path("mine.py").write_text(
        "import labctl\n"
        "class Mine(labctl.Procedure):\n"
        "    name = 'mine'\n"
        "    level = labctl.Quantity('<b>Level', 'V', 1)\n"
        "    def acquire(self): pass\n"
    )
    user = start()
    user.window.load_procedures(Path("mine.py"))
    assert "&lt;b&gt;Level" in user.panel.form.fields["level"].toolTip()
    user.until(lambda: "Rehearse" in user.panel.preview.readout.whole)
    user.choose("Copy as command")
    assert "mine.py" in QApplication.clipboard().text()
