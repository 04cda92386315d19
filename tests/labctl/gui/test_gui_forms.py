"""Finding a procedure, its folded and hidden fields, presets and the preview."""

import re
from itertools import groupby

import numpy as np
import pytest
from PyQt6.QtCore import Qt

import labctl
from labctl.gui.measure.form import Form
from labctl.plugins.procedures import all_procedures, find_procedure
from procedures.framework.procedure import PROCEDURES


def test_no_form_shows_an_internal_name(qtbot):
    for name in all_procedures().keys() & PROCEDURES.built_in.keys():
        kind = PROCEDURES.built_in[name]
        form = Form(kind)
        assert kind.presented().group != "Your own" and len(form.shown()) <= 11, kind.name
        for field in form.fields.values():
            hint = field.accessibleDescription()
            assert not re.search(r"device\.[a-z]|[a-z]_[a-z]|e\+\d", hint), (kind.name, hint)


def test_a_procedure_is_found_by_typing(start, qtbot):
    panel = start().panel
    panel.choice.click()
    found = panel.choice.list
    qtbot.keyClicks(found.search, "ferroelectrics")
    assert {"pund", "pv-loop"} <= set(found.listed()) and "iv" not in found.listed()
    found.search.setText("pv")
    qtbot.keyClick(found.search, Qt.Key.Key_Return)
    assert panel.form.kind.name == "pv-loop" and not found.isVisible()


def test_fields_fold_and_hide_but_never_with_a_value(start):
    user = start("sim:b1500:rram")
    user.fill("endurance")
    form = user.panel.form
    assert "set_amplitude" in form.shown() and {"set_voltage", "edge"}.isdisjoint(form.shown())
    form.fold.click()
    assert "edge" in form.shown() and {"points", "set_gate", "cell"}.isdisjoint(form.shown())
    form.fold.click()
    form.fill({"mode": "dc", "set_width": "1 us", "failures": "2"})
    assert {"set_voltage", "set_width", "failures"} <= set(form.shown())
    assert "set_amplitude" not in form.shown()
    assert user.verdict().startswith("Set width has no effect")


def test_a_wrong_field_says_why(qtbot):
    form = Form(find_procedure("program"))
    form.fill({"target": "5 V"})
    assert "Give a value in S" in form.reasons["target"].text()
    assert form.reasons["target"].isVisibleTo(form)


def test_a_users_procedure_shows_its_own_parameters_first(qtbot):
    class Mine(find_procedure("iv")):
        name = "mine"
        light = labctl.Flag("Whether the lamp is on", False)

    shown = Form(Mine).shown()
    assert shown[:2] == ["light", "shape"] and "delay" not in shown
    assert (Mine.presented().title, Mine.presented().group) == ("mine", "Your own")
    with pytest.raises(labctl.Refused, match="lihgt"):

        class Slip(Mine):
            presentation = labctl.Presentation(common=("lihgt",))


def test_a_preset_keeps_its_sweep(start):
    panel = start().panel
    panel.choose("iv", {"points": "3"})
    panel.presets.save("plain")
    panel.sweep.setCurrentText("Stop")
    panel.sweep_values.setText("0.1 V, 0.2 V")
    panel.presets.save("swept")
    panel.presets.load("plain")
    assert len(panel.jobs()) == 1
    panel.presets.load("swept")
    assert [job.values["stop"] for job in panel.jobs()] == ["100 mV", "200 mV"]


def drawn(user, procedure, **values):
    """The height and width of each step of the preview."""
    user.fill(procedure, **values)
    user.until(lambda: user.panel.preview.outline)
    x, volts = user.panel.preview.outline.lines["top"]
    flats = [
        list(each) for level, each in groupby(zip(x, volts, strict=True), lambda p: p[1]) if level
    ]
    return np.array([(flat[0][1], flat[-1][0] - flat[0][0]) for flat in flats]).T


@pytest.mark.parametrize("read_mode", ["fast", "smu"])
def test_the_preview_has_the_steps_in_their_order(start, read_mode):
    user = start("sim:k4200:rram")
    heights, _ = drawn(user, "endurance", read_mode=read_mode)
    assert (
        heights == pytest.approx([-1.3, 0.2, 1.85, 0.2] * 4) and user.panel.preview.outline.goes_on
    )
    three = {"set_pulses": "3", "reset_pulses": "0", "read_mode": read_mode}
    heights, widths = drawn(user, "pulse", **three)
    assert heights == pytest.approx([0.2] + [-1.3, 0.2] * 3) and np.ptp(widths[1::2]) < 1e-9
    heights, widths = drawn(user, "pulse", **three, set_last_amplitude="-1.5", set_last_width="4us")
    assert heights[1::2] == pytest.approx([-1.3, -1.4, -1.5]) and (np.diff(widths[1::2]) > 0).all()
