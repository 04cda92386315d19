"""The tutorial's day, from an instrument's address to a figure and a workbook."""

import re
import zipfile
from pathlib import Path

import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QApplication, QFileDialog, QPushButton

import labctl
from instruments.core.units import parse_quantity


def click(user, text):
    def buttons():
        found = user.window.findChildren(QPushButton)
        usable = (each for each in found if each.isVisible() and each.isEnabled())
        return [each for each in usable if each.text().replace("&", "") == text]

    user.until(buttons)
    user.qtbot.mouseClick(buttons()[-1], Qt.MouseButton.LeftButton)


def type_in(user, field, text):
    field.selectAll()
    user.qtbot.keyClicks(field, text)


def save(user):
    """Under the name that is offered."""
    (dialog,) = (each for each in user.window.findChildren(QFileDialog) if each.isVisible())
    (name,) = dialog.selectedFiles()
    dialog.accept()
    user.until(lambda: Path(name).name in user.window.progress.currentMessage())
    return Path(name)


def press_keys(user, keys):
    tab = user.window.hands_on
    user.window.tabs.setCurrentWidget(tab)
    user.activate(user.window)
    user.until(tab.hasFocus)
    for key in keys:
        user.qtbot.keyClick(QApplication.focusWidget(), key)
    user.until(lambda: not (tab.line.asked or user.window.station.computing.busy))


def state_and_connect(user, entries):
    window, guide = user.window, user.window.set_up.guide
    window.tabs.setCurrentWidget(window.set_up)
    guide.go_to(guide.device)
    for key, text in entries.items():
        type_in(user, guide.device.fields[f"device.{key}"], text)
    user.until(lambda: guide.verdict.text().startswith("✓"))
    guide.connect_button.click()
    user.until(lambda: "It is in use" in guide.verdict.text())


def set_up_a_bench(user, address):
    click(user, "Set up my instruments…")
    click(user, "Set up a new bench")
    user.qtbot.keyClicks(user.window.set_up.guide.instruments.address, address)
    click(user, "Identify and add")
    user.until(lambda: user.window.set_up.guide.instruments.removers)
    click(user, "Next")
    click(user, "Wire it with pulses, on port 0 of a 16440A selector")
    limits = {"voltage.0": "-2", "voltage.1": "2 v", "current": "5 ma"}
    read = {"read.voltage": "0.1", "read.compliance": "1m"}
    state_and_connect(user, {f"limits.top.{key}": text for key, text in limits.items()} | read)


def find_the_window(user):
    """The bench gives no polarity, and this cell sets at a negative voltage."""
    window, tab = user.window, user.window.hands_on
    press_keys(user, "")
    typed = {"form": ("-3", "100u"), "set": ("-1.5v", "300 ua"), "reset": ("-1.5", "2m")}
    for action, texts in typed.items():
        for field, text in zip(tab.rows.fields[action].values(), texts, strict=True):
            type_in(user, field, text)
    press_keys(user, "f")
    assert "forming voltage in the Set-up tab" in window.notice.message.text()
    state_and_connect(user, {"forming.voltage": "-3", "forming.compliance": "100u"})
    press_keys(user, "fe")
    assert "has formed" in tab.view.outcome.text()
    assert "would set this device" in tab.rows.reasons["reset"].text()
    type_in(user, tab.rows.fields["reset"]["voltage"], "1.5")
    press_keys(user, "srer")
    reads = labctl.find("runs", procedure="read").in_time_order()
    low, high = (0.1 / each.load().streams["reads"]["current"].mean() for each in reads)
    shown = [parse_quantity(tab.view.figures[name].text(), "ohm") for name in ("LRS", "HRS")]
    assert shown == pytest.approx([low, high], rel=0.01) and high > 3 * low


def run_it_as_a_recipe(user):
    click(user, "Save as a recipe…")
    forming, loops = labctl.read_plan(save(user)).steps
    assert forming.when == "pristine" and loops.parameters["set_compliance"] == "300 µA"
    pages, operator = user.window.recipes.pages, user.window.station.operator
    pages.steps.list.clearSelection()
    pages.steps.list.setCurrentRow(1)
    for name, text in {"cycles": "2", "points": "21"}.items():
        type_in(user, pages.editor.form.fields[name], text)
    pages.setCurrentWidget(pages.devices)
    user.qtbot.keyClicks(pages.devices.names, "A2..A6")
    click(user, "Run on 5 devices")
    for number in range(2, 7):
        user.until(lambda n=number: operator.question and f"to A{n}" in operator.question.text())
        click(user, "Check the contact")
    user.finish()


@pytest.mark.slow
def test_a_day_at_the_probe_station(start):
    user = start("")
    window, browser = user.window, user.window.browser
    for name, text in {"sample": "W3", "device": "A1"}.items():
        type_in(user, window.labels_bar.fields[name], text)
    with labctl.serve("sim:b1500:rram-pristine", seed=3) as served:
        set_up_a_bench(user, served.addresses["b1500"])
        find_the_window(user)
        run_it_as_a_recipe(user)
        user.connect("sim:b1500:resistor")

    click(user, "Compare")
    user.until(lambda: len(browser.list.selected()) == 5)
    browser.list.selectRow(0)
    click(user, "Labels…")
    user.until(lambda: browser.act.dialog)
    type_in(user, browser.act.dialog.fields.fields["device"], "B6")
    click(user, "Store")
    user.until(lambda: "Labelled" in window.progress.currentMessage())

    type_in(user, browser.search, "cycles=2")
    user.until(lambda: browser.count.text().startswith("5 of"))
    browser.list.selectAll()
    user.until(lambda: len(browser.comparison.paths) == 5)
    user.pick(browser.comparison.boxes["kind"], "CDF")
    click(user, "Save figure…")
    assert "Cumulative distribution of HRS and LRS" in browser.comparison.found.figure.title
    assert save(user).read_bytes().startswith(b"%PDF")
    browser.export.menu().actions()[0].trigger()
    with zipfile.ZipFile(save(user)) as workbook:
        texts = "".join(workbook.read(name).decode() for name in workbook.namelist())
    assert set(re.findall(r"<t>([AB]\d)</t>", texts)) >= {"A2", "A3", "A4", "A5", "B6"}
    assert window.notice.isHidden()
