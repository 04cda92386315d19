"""Forms, plots, the array view and the run browser."""

import shlex
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from PyQt6.QtCore import QPointF, Qt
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
    user.until(lambda: "Estimated bench time" in user.panel.preview.readout.whole)
    assert float(user.panel.preview.readout.whole.split()[4]) == pytest.approx(30, rel=0.03)


def test_passing_through_the_bench_list_keeps_the_device(start):
    window = start().window
    connection = window.station.connection
    window.bench_bar.names.lineEdit().editingFinished.emit()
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


def test_every_kind_of_plot_is_drawn_with_cursor_zoom_and_export(start):
    class Kinds(labctl.Procedure):
        name = "kinds"
        streams: ClassVar = {
            "trace": {"t": labctl.Column("s"), "i": labctl.Column("A")},
            "grid": {name: labctl.Column(dtype="i8") for name in "abc"},
            "pictures": {"n": labctl.Column(), "image": labctl.Column(shape=(2, 3))},
        }
        plots = (
            labctl.Plot("Line", "trace", "t", ("i",)),
            labctl.Plot("Counts", "grid", "a", ("b",), "counts"),
            labctl.Plot("Map", "grid", "a", ("c",), "map", split="b"),
            labctl.Plot("Images", "pictures", "n", ("image",), "images"),
        )

        def acquire(self):
            self.record("trace", t=np.arange(100_000), i=1e-6 * np.sin(np.arange(100_000)))
            self.record("grid", a=[0, 1, 1], b=[0, 0, 0], c=[5, 6, 7])
            self.record("pictures", n=[0, 1], image=np.arange(12).reshape(2, 2, 3))

    user = start()
    user.run("kinds")
    user.until(lambda: user.window.live.runs)
    line, counts, mapped, images = (canvas for canvas, _ in user.window.live.plots.shown)
    assert counts.values.tolist() == [[1, 2], [0, 0]]
    mapped.hover(1.2, 0.1)
    assert mapped.readout.whole == "b 0, a 1: c 7"
    assert len(images.panel.images) == 2

    assert "thinned" in line.readout.whole
    line.box.setRange(xRange=(9.5, 20.5), padding=0)
    line.box.sigRangeChangedManually.emit([True, True])
    user.until(lambda: line.drawn[0][0].tolist() == list(range(10, 21)))
    line.hover(11, -1e-6)
    line.pin()
    line.hover(14, 1e-6)
    assert line.readout.whole == "14 s, 990.6 nA    Δ 3 s, 1.991 µA"
    line.fit()
    assert line.box.viewRange()[0][1] > 99_999
    line.save_image(Path("plot.png"))
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


def test_cells_are_chosen_on_the_map_then_read_pulsed_and_programmed(start):
    user = start("sim:array-stack:fe-diode")
    array = user.window.array
    user.window.tabs.setCurrentWidget(array)
    array.layer.setValue(1)
    array.map.box.picked.emit(QPointF(4.2, 1.1), QPointF(1.8, -3), False)
    assert array.cells.text() == "514-516,578-580"
    array.map.box.picked.emit(QPointF(5, 0), QPointF(5, 0), True)
    assert array.cells.text() == "514-517,578-580"
    actions = array.cell_actions
    actions.forms[2].fill({"target": "150 pS"})
    for action in range(3):
        actions.tabs.setCurrentIndex(action)
        actions.go.click()
    user.until(lambda: array.events.topLevelItemCount() == 4)
    read, pulsed, programmed, _ = array.log.history(514)
    assert read.conductance < pulsed.conductance
    assert programmed.conductance == pytest.approx(150e-12, abs=7e-12)
    assert np.isfinite(array.map.values).sum() == np.isfinite(array.log.latest).sum() == 7
    assert labctl.load(user.window.queue.jobs[1].path).cost["pulses"] == 7

    array.cells.setText("7680")
    assert "0 to 7679" in array.mistake.text() and not actions.go.isEnabled()


def test_a_measurement_is_swept_over_chosen_cells(start):
    user = start("sim:b1500-crossbar:fe-diode")
    array = user.window.array
    user.panel.choose("iv", {"stop": "0.5 V", "points": "3"})
    user.window.tabs.setCurrentWidget(array)
    array.cells.setText("3, 9")
    array.cell_actions.tabs.setCurrentIndex(3)
    array.cell_actions.go.click()
    user.until(lambda: array.log.history(9))
    assert [labctl.load(job.path).parameters["cell"] for job in user.window.queue.jobs] == [
        "3",
        "9",
    ]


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


def test_the_browser_imports_exports_reports_analyses_and_runs_again(start, qtbot):
    stored = labctl.run("iv", "sim:b1500:resistor", stop="0.25 V", points=21)
    Path("runs/other.h5").write_text("not a run")
    user = start()
    window, browser = user.window, user.window.browser
    window.tabs.setCurrentWidget(browser)
    browser.reveal(stored.path)
    user.until(lambda: browser.view.runs)
    results = browser.view.results
    results.analysis.setCurrentText("resistance")
    qtbot.keyClick(results.options, Qt.Key.Key_Return)
    user.until(lambda: results.text.toPlainText().strip().startswith("resistance"))

    browser.export.click()
    browser.report.click()
    user.until(lambda: window.progress.currentMessage().endswith(".html"))
    assert "SIMULATED" in stored.path.with_suffix(".html").read_text("utf-8")
    browser.again.click()
    user.until(lambda: window.tabs.currentWidget() is window.measure)
    assert user.panel.form.kind(None, **user.panel.form.values()).values() == stored.parameters

    browser.import_files(list(Path("runs").rglob("*.csv")))
    user.until(lambda: [run for run in browser.view.runs if run.path.name != stored.path.name])
    assert browser.view.plots.shown[0][1].rows == 21 and len(browser.list.rows) == 2
