import numpy as np
import pytest

from labctl import Axis, Panel
from labctl.gui.plots.curve_plot import CurvePlot
from procedures.dc.iv import Iv


def test_evidence_follows_a_run_and_a_chosen_analysis_comes_first(start, monkeypatch):
    monkeypatch.setattr(Iv, "analyses", ("resistance",))
    user = start()
    view = user.window.live

    def titles():
        return [canvas.title.whole for canvas, _ in view.plots.shown]

    user.run("iv", stop="1 V", points="5")
    user.until(lambda: len(titles()) == 3)
    declared = ["Current (simulated)", "Current magnitude (simulated)"]
    assert titles() == [*declared, "Resistance (simulated)"]
    view.results.analysis.setCurrentText("resistance")
    view.results.analyse()
    user.until(lambda: titles() == ["Resistance (simulated)", *declared])
    assert view.plots.shown[0][0].y_axis.labelText == "current (µA)"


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
