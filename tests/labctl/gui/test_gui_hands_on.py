"""Working on one device by hand."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from PyQt6.QtCore import QEvent, Qt
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QApplication

import labctl
from instruments.core.units import parse_quantity
from labctl.gui.hands_on.held_keys import HeldKeys

PROFILE = """
device.read = { voltage = "0.1 V", compliance = "1 mA" }
device.set = { voltage = "1 V", compliance = "200 uA" }
device.reset = { voltage = "-1 V", compliance = "1 mA" }
device.forming = { voltage = "3 V", compliance = "100 uA" }
"""


class Hands:
    def __init__(self, user):
        self.user, self.window, self.tab = user, user.window, user.window.hands_on
        user.activate(self.window)
        self.window.tabs.setCurrentWidget(self.tab)
        user.until(self.tab.hasFocus)

    def type(self, keys):
        for key in keys:
            self.user.qtbot.keyClick(QApplication.focusWidget(), key)

    def press(self, keys):
        """Returns the readout once they are done."""
        steps = len(self.tab.steps) + len(keys)
        self.type(keys)
        self.user.until(lambda: len(self.tab.steps) == steps)
        return self.tab.view.resistance.text()


@pytest.fixture
def profiled_file(live_file):
    Path(live_file).write_text(Path(live_file).read_text() + PROFILE)
    return live_file


def runs():
    return [each.load() for each in labctl.find("runs").in_time_order()]


def test_a_cell_is_formed_and_its_window_found_with_single_keys(start):
    hands = Hands(start("sim:b1500:rram-pristine"))
    view = hands.tab.view
    assert parse_quantity(hands.press("f"), "ohm") < 1e5 and "has formed" in view.outcome.text()
    hands.press("e")
    assert "before the last reset" in view.origin.text()
    hands.tab.rows.fields["set"]["compliance"].setText("200 ua")
    shown = parse_quantity(hands.press("srer"), "ohm")

    stored = runs()
    assert [run.procedure for run in stored] == ["forming", "iv", "iv", "read", "iv", "read"]
    sweeps = [(run.parameters["stop"], run.parameters["compliance"]) for run in stored[2::2]]
    assert sweeps == [(-1.5, 200e-6), (1.5, 2e-3)]
    low, high = (0.2 / run.streams["reads"]["current"].mean() for run in stored[3::2])
    assert shown == pytest.approx(high, rel=0.01) and high > 3 * low
    assert float(view.figures["On/off ratio"].text()) == pytest.approx(high / low, rel=0.01)
    strengths = [mark.strength for mark in view.curves.panel.marks]
    assert len(strengths) == 3 and strengths[0] < strengths[1] == strengths[2] == 1

    hands.tab.rows.fields["set pulse"]["pulses"].setText("3")
    hands.press("p")
    assert runs()[-1].cost["pulses"] == 3
    assert [job.kind.name for job in hands.tab.jobs()] == ["forming", "iv", "pulse"]
    assert hands.window.live.path is None  # the tab that is out of sight has drawn nothing
    hands.window.tabs.setCurrentWidget(hands.window.measure)
    hands.user.until(lambda: hands.window.live.path == hands.window.queue.jobs[-1].path)


def test_typing_in_a_field_or_holding_a_key_fires_nothing(start, qtbot):
    hands = Hands(start("sim:b1500:rram"))
    tab, window = hands.tab, hands.window
    QApplication.sendEvent(
        tab,
        QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_S, Qt.KeyboardModifier.NoModifier, "s", True),
    )
    for field in (window.labels_bar.fields["sample"], tab.rows.fields["reset pulse"]["width"]):
        field.setFocus()
        hands.type("serfpdc")
        assert field.text() == "serfpdc" and "off" in tab.keys.text()
    for _ in range(6):  # past the last field, and through the plots' buttons
        hands.type([Qt.Key.Key_Tab, "s"])
    assert window.queue.jobs == [] and "not a number" in tab.rows.reasons["reset pulse"].text()
    field.setFocus()
    hands.type([Qt.Key.Key_Return])
    hands.press("r")
    assert [run.procedure for run in runs()] == ["read"]


def test_a_press_at_the_moment_of_a_release_is_a_repeat_though_not_marked_so():
    def key(milliseconds):
        return SimpleNamespace(timestamp=lambda: milliseconds, key=lambda: 83, isAutoRepeat=bool)

    held = HeldKeys()
    assert not held.is_repeat(key(1000))
    held.note_release(key(1500))
    assert held.is_repeat(key(1500)) and not held.is_repeat(key(1580))


def test_a_reset_with_the_sign_of_a_set_is_refused(start):
    hands = Hands(start("sim:b1500:rram"))
    hands.tab.rows.fields["reset"]["voltage"].setText("-1.5 V")
    hands.type("e")
    assert "would set this device" in hands.tab.rows.reasons["reset"].text()
    assert hands.window.queue.jobs == []


def test_a_set_that_would_get_the_gate_of_a_reset_is_refused(start):
    hands = Hands(start("sim:k4200:1t1r"))
    field = hands.tab.rows.fields["set"]["voltage"]
    field.setText(str(-parse_quantity(field.placeholderText(), "V")))
    hands.type("s")
    assert "gate voltage of a reset" in hands.tab.rows.reasons["set"].text()
    assert hands.window.queue.jobs == []


def test_a_device_written_on_its_gate_takes_pulses_and_no_sweeps(start):
    hands = Hands(start("sim:b1500:transistor"))
    hands.type("s")
    assert "Use Set pulse" in hands.tab.rows.reasons["set"].text() and not hands.window.queue.jobs
    assert [job.kind.name for job in hands.tab.jobs()] == ["pulse", "pulse"]


def test_each_cell_of_an_array_has_its_own_history(start):
    hands = Hands(start("sim:b1500-crossbar:fe-diode"))
    hands.tab.rows.cell.setText("1,2")
    assert hands.press("r")[0].isdigit() and runs()[0].parameters["cell"] == "1,2"
    hands.tab.rows.cell.setText("1,3")
    assert hands.tab.steps == []


def test_no_action_waits_behind_other_work_or_outlives_outputs_off(start, hold):
    hands = Hands(user := start("sim:b1500:rram"))
    hands.type("srer")
    user.window.outputs_off()
    assert user.window.queue.jobs == [] and hands.tab.line.asked == []
    user.run("hold")
    hands.type("s")
    assert "busy" in user.window.notice.message.text() and len(user.window.queue.jobs) == 1
    hold.set()


def test_each_device_has_its_own_history_which_outlasts_the_window(start, rigs, profiled_file):
    hands = Hands(user := start(profiled_file))
    window, device = user.window, user.window.labels_bar.fields["device"]
    device.setText("d1")
    hands.type("r")
    user.until(lambda: window.question)
    window.question.yes.click()
    user.until(lambda: hands.tab.steps)
    user.activate(window)
    ohms = hands.press("r")  # agreed to already
    window.labels_bar.step()
    assert hands.tab.steps == [] and hands.tab.view.resistance.text() != ohms
    device.setText("d1")
    window.memory.flush()

    later = Hands(start(profiled_file))
    user.until(lambda: len(later.tab.steps) == 2)
    assert later.tab.view.resistance.text() == ohms


def test_a_key_pressed_twice_does_not_answer_its_question(start, rigs, profiled_file, qtbot):
    hands = Hands(user := start(profiled_file))
    hands.type("fr")
    user.until(lambda: user.window.question)
    question = user.window.question
    assert "0 V to 3 V, up to 100 µA" in question.text()
    qtbot.keyClick(question, "s")
    assert not question.yes.isDown()
    question.no.click()
    assert user.window.queue.jobs == [] and hands.tab.line.asked == []
