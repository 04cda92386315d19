"""The Array tab."""

import numpy as np
import pytest
from PyQt6.QtCore import QPointF

import labctl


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
    read, pulsed, programmed, _ = array.history
    assert read.conductance < pulsed.conductance
    assert programmed.conductance == pytest.approx(150e-12, abs=7e-12)
    assert np.isfinite(array.map.values).sum() == 7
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
    user.until(lambda: user.states() == ["finished"] * 2 and array.history)
    assert [labctl.load(job.path).parameters["cell"] for job in user.window.queue.jobs] == [
        "3",
        "9",
    ]


def test_another_device_has_its_own_map_and_history(start):
    user = start("sim:array-9x3:transistor")
    array, device = user.window.array, user.window.labels_bar.fields["device"]
    user.window.tabs.setCurrentWidget(array)
    for name, cells, reads, known in (("A", "0-3", 1, 4), ("B", "0", 1, 1), ("A", "0", 2, 4)):
        device.setText(name)
        array.cells.setText(cells)
        array.cell_actions.go.click()
        user.until(lambda name=name: array.trend.title.text() == f"Cell 0, {name} (simulated)")
        user.until(lambda: not user.window.station.computing.busy)
        assert (len(array.history), np.isfinite(array.map.values).sum()) == (reads, known)
