"""The plots, the data sheet and the results of one run."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from PyQt6.QtCore import Qt, QUrl
from PyQt6.QtWidgets import QApplication

import labctl
from labctl import Axis, Panel
from labctl.gui.fields import Fields
from labctl.gui.plots.curve_plot import CurvePlot
from labctl.gui.plots.image_plot import ImagePlot
from labctl.plotting.sketches import Grid
from labctl.running.sessions import session
from labctl.services.viewing.analysing import analyses


def pasted(user, copy):
    QApplication.clipboard().clear()
    copy()
    user.until(QApplication.clipboard().text)
    return [line.split("\t") for line in QApplication.clipboard().text().splitlines()]


def copied(user, canvas):
    return pasted(user, next(e for e in canvas.menu.actions() if e.text() == "Copy data").trigger)


def opened(user, run):
    user.window.tabs.setCurrentWidget(browser := user.window.browser)
    browser.reveal(run.path)
    user.until(lambda: browser.view.path == run.path.resolve() and browser.view.plots.grid.shown)
    return browser.view


def test_a_loop_comes_up_with_its_key_results_and_their_evidence(start):
    run = labctl.run("iv", "sim:b1500:rram", seed=1, points=41, cycles=2)
    user = start()
    view = opened(user, run)
    user.until(lambda: len(view.plots.contents) == 3)
    assert [each.name for each in view.plots.contents] == [
        "Switching",
        "Current",
        "Current magnitude",
    ]
    (canvas,) = view.plots.grid.shown
    canvas.picture()  # labels take their places when they are painted
    assert np.ptp(canvas.box.viewRange()[1]) < 5  # decades
    areas = [e.sceneBoundingRect() for e in canvas.box.addedItems if hasattr(e, "textItem")]
    assert len(areas) == 4 and sum(a.intersects(b) for a in areas for b in areas) == 4

    text = view.results.toPlainText()
    assert f"{run.summary['on_resistance_ohm'] / 1e3:.3g} kΩ" in text and "read voltage" not in text
    titles = [each.title for each in view.results.sections()]
    view.results.anchorClicked.emit(QUrl(str(titles.index("All results"))))
    assert "read voltage" in view.results.toPlainText()

    view.plots.tabs.setCurrentIndex(1)
    assert [name for _, _, name in canvas._key_entries[:2]] == ["cycle 1", "cycle 2"]
    opened(user, labctl.run("iv", "sim:b1500:resistor", points=5, stop=1))
    assert canvas.title.text() == "Current (simulated)"  # the choice lasts


def test_resistance_and_density_are_plotted_listed_and_copied(start, qtbot):
    values = {"stop": 1, "points": 5, "cycles": 2, "compliance": "80 uA"}
    run = labctl.run("iv", "sim:b1500:resistor", seed=1, labels={"area": "100 um2"}, **values)
    user = start()
    plots = opened(user, run).plots
    plots.ways["X–Y"].click()
    chosen = plots.readings["X–Y"]
    user.until(lambda: chosen.grid.shown)
    (canvas,) = chosen.grid.shown
    ohms = 10 ** canvas.drawn[0][1]  # none at 0 V, nor in compliance
    assert ohms == pytest.approx([np.nan, 1e4, 1e4, 1e4, np.nan], rel=0.01, nan_ok=True)
    user.pick(chosen.up, "current density (A/cm²)")
    user.until(lambda: canvas.panel.y.unit == "A/cm²")
    headings, *rows = copied(user, canvas)
    assert headings[:2] == ["voltage (V) (simulated)", "current density (A/cm²), cycle 1"]
    assert list(map(float, rows[2][:2])) == pytest.approx([0.5, 50e-6 / 1e-6], rel=0.01)

    plots.ways["Data"].click()
    sheet = plots.readings["Data"]
    user.until(lambda: sheet.count.text() == "10 rows (simulated)")
    column = sheet.cells.headings.index
    assert [sheet.cells.text(row, column("cycle")) for row in (0, 9)] == ["1", "2"]
    assert sheet.cells.text(4, column("status")) == "compliance"
    sheet.view.selectColumn(column("current (A)"))
    keys = Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier
    _, *rows = pasted(user, lambda: qtbot.keyClick(sheet.view, *keys))
    assert [float(value) for (value,) in rows] == run.streams["iv"]["current"].tolist()


def test_typed_limits_hold_until_autoscale_and_wrong_ones_say_why(qtbot):
    axes = Axis("voltage", "V"), Axis("current", "A", log=True)
    canvas = CurvePlot()
    canvas.present(Panel(*axes).line([1, 2], [1e-6, 1e-4]))
    canvas.limits.click()
    qtbot.keyClicks(canvas.fields["y"].low, "1 nA\r")
    qtbot.keyClicks(canvas.fields["x"].high, "1500m\r")
    assert np.ravel(canvas.box.viewRange()) == pytest.approx([0.96, 1.5, -9, -3.92])
    canvas.present(Panel(*axes).line([1, 2], [1e-7, 1e-5]))
    assert canvas.box.viewRange()[1] == pytest.approx([-9, -4.92])
    qtbot.keyClicks(canvas.fields["y"].high, "1 pA\r")
    assert "lower one first" in canvas.mistake.text()
    canvas.autoscale()
    assert np.ravel(canvas.box.viewRange()) == pytest.approx([0.96, 2.04, -7.08, -4.92])
    assert not canvas.mistake.text() and not canvas.fields["y"].low.text()


def test_the_latest_voltage_current_and_resistance_are_shown_live(start):
    user = start()
    user.window.tabs.setCurrentWidget(user.window.measure)
    user.run("iv", start="0.5 V", stop="1 V", points="11", cycles="1e6")
    user.until(lambda: "Resistance" in user.window.live.results.toPlainText())
    volts, amperes, ohms = user.window.station.feed.findings().key_results
    assert (volts.text[-1], amperes.text[-2:], ohms.text[-2:]) == ("V", "µA", "kΩ")
    assert float(ohms.text.split()[0]) == pytest.approx(10, rel=0.01)


def test_an_analysis_takes_its_options_from_fields_and_its_figure_comes_first(start, qtbot):
    run = labctl.run("iv", "sim:b1500:fe-diode", seed=1, points=41)
    user = start()
    view = opened(user, run)
    view.plots.tabs.setCurrentIndex(1)
    user.pick(view.analysis.choice, "switching")
    qtbot.keyClicks(view.analysis.fields.fields["read_voltage"], "800 mV\r")
    wanted = labctl.analyse(run, "switching", read_voltage=0.8)["on_off_ratio"]
    user.until(lambda: f"{wanted:.3g}" in view.results.toPlainText().partition("All results")[0])
    assert f"{wanted:.3g}" != f"{run.summary['on_off_ratio']:.3g}"
    assert [each.name for each in view.plots.grid.shown.values()] == ["Switching"]


def test_every_analysis_has_fields_for_its_options(qtbot):
    every = analyses()
    for _, own, further in every.values():
        assert Fields(own | further).first_mistake() == ""
    assert every["conduction"].own["branch"].choices == ("out", "back")
    assert every["pv-loop"].own["area"].convert("25 um2") == pytest.approx(25e-12)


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
    plots = user.window.live.plots
    user.until(lambda: user.window.live.path)
    plots.ways["All"].click()
    user.until(lambda: len(plots.grid.shown) == 4)
    line, counts, mapped, images = plots.grid.shown
    assert counts.values.tolist() == [[1, 2], [0, 0]]
    mapped.hover(1.2, 0.1)
    assert mapped.readout.whole == "b 0, a 1: c 7"
    mapped.log.click()
    assert mapped._images[0].image[0] == pytest.approx(np.log10([5, 7]))
    assert copied(user, mapped) == [["c by b and a (simulated)", "0", "1"], ["0", "5.0", "7.0"]]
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


def test_a_canvas_shows_all_of_a_panel_and_nothing_of_the_one_before(qtbot):
    axes = Axis("time", "s", log=True), Axis("conductance", "S")
    panel = Panel(*axes).points([1, 10], [2e-6, 1e-6], "<b>", error=5e-7).marker(1, 2e-6, "<i>")
    panel.band([1, 100], 0, 3e-6).vertical(1e4, "later").horizontal(1e-6, to=2e-6)
    canvas = CurvePlot()
    canvas.present(panel)

    def visible():
        return [item for item in canvas.box.addedItems if item.isVisible()]

    assert np.ravel(canvas.box.viewRange()) == pytest.approx([-0.16, 4.16, -1.2e-7, 3.12e-6])
    assert {item.toPlainText() for item in visible() if hasattr(item, "textItem")} == {
        "<i>",
        "later",
    }
    canvas.present(Panel(*axes).points([1], [1]))
    assert len(visible()) == 1 and not canvas.key.text()


def test_a_scripts_run_opens_without_what_it_did_not_measure(start):
    number = labctl.Column()
    streams = {
        "epochs": dict.fromkeys(("epoch", "loss", "accuracy"), number),
        "model": {"0.weight": labctl.Column(shape=(300, 300))},
    }
    plots = (
        labctl.Plot("Accuracy", "epochs", "epoch", ("accuracy",)),
        labctl.Plot("Both", "epochs", "epoch", ("loss", "accuracy")),
    )
    with session(labctl.open_bench("sim:b1500:resistor"), "torch", streams, plots=plots) as run:
        run.record("epochs", epoch=[1, 2], loss=[0.5, 0.25], accuracy=np.nan)
        run.record("model", **{"0.weight": np.zeros((1, 300, 300))})
    user = start()
    browser = user.window.browser
    browser.reveal(run.path)
    user.until(lambda: browser.view.plots.grid.shown)
    ((canvas, content),) = browser.view.plots.grid.shown.items()
    assert content.name == "Both" and [y.tolist() for _, y in canvas.drawn] == [[0.5, 0.25]]


def test_a_large_map_is_drawn_from_a_sample_until_it_is_zoomed(qtbot):
    units = dict.fromkeys(("row", "column", "value"), "")
    grid = Grid(labctl.Plot("Map", "cells", "column", ("value",), "map", split="row"), units)
    cells = np.arange(3000 * 5).reshape(3000, 5)
    for block in np.split(cells.ravel(), 30):
        grid.add({"row": block // 5, "column": block % 5, "value": block})
    assert np.array_equal(grid.values, cells)

    canvas = ImagePlot()
    canvas.present(grid.panel())
    (item,) = canvas._images
    assert np.array_equal(item.image, cells[::3])
    canvas.box.setRange(yRange=(2000, 2010), padding=0)
    qtbot.waitUntil(lambda: np.array_equal(item.image, cells[2000:2011]))
    assert item.mapRectToView(item.boundingRect()).top() == pytest.approx(1999.5)
