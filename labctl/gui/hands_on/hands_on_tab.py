"""The tab for working on one device by hand, with a button and a key for each action."""

import time
from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

from PyQt6.QtCore import QEvent, Qt, pyqtSignal
from PyQt6.QtGui import QKeyEvent
from PyQt6.QtWidgets import QWidget

from instruments.core.errors import Refused
from labctl.gui.bench.station import Station
from labctl.gui.hands_on.action_line import ActionLine
from labctl.gui.hands_on.action_rows import ActionRows
from labctl.gui.hands_on.device_view import DeviceView
from labctl.gui.hands_on.held_keys import HeldKeys
from labctl.gui.memory import Memory
from labctl.gui.queue.run_queue import RunQueue
from labctl.gui.widgets import Line, boxed, column, label, restyle, row, scrolled, timer
from labctl.plotting import Panel
from labctl.services.device_history import HistoryStep, step_of, stored_steps
from labctl.services.hand_actions import ACTIONS, HandValues, is_switched_by_sweeps, warm_up
from labctl.services.jobs import QueuedRun
from labctl.services.measuring import NO_BENCH, Connection
from labctl.storage.labels import Labels

_KEYS = {Qt.Key[f"Key_{action.key}"]: name for name, action in ACTIONS.items()}
_LANE = "hands-on"
_TYPING_PAUSE = 300  # milliseconds
_FRAME = 50
_WIDTH = 385  # pixels, of the buttons and their values


class HandsOnTab(QWidget):
    """Keys work only while the tab itself has the keyboard, and never from one of its fields."""

    problem = pyqtSignal(str)
    acted = pyqtSignal()

    def __init__(
        self,
        station: Station,
        queue: RunQueue,
        memory: Memory,
        labels: Callable[[], Labels],
        place: Callable[[], tuple[str, str]],
    ) -> None:
        """`place` gives the names of the sample and the device."""
        super().__init__()
        self.line = ActionLine(queue, self)
        self.steps: list[HistoryStep] = []
        self.tools = row()  # for other tabs' buttons, under the actions
        self._station, self._memory, self._labels, self._place = station, memory, labels, place
        self._connection: Connection | None = None
        self._connected_at = 0.0
        self._device: object = None  # whose steps those are
        self._used: set[str] = set()  # actions, on this device
        self._action_of = WeakKeyDictionary[QueuedRun, str]()
        self._is_built = False
        self._held = HeldKeys()
        self._recall_soon = timer(self, _TYPING_PAUSE, self._recall, once=True)
        self._take_keys_soon = timer(self, 0, self.take_keys, once=True)
        self._frames = timer(self, _FRAME, self._draw_growing_sweep)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)  # so that Tab never turns the keys on
        station.changed.connect(self._bench_changed)
        station.ended.connect(self._ended)

    def add_button(self, button: QWidget) -> None:
        self.tools.addWidget(button)

    def jobs(self) -> list[QueuedRun]:
        """The present values as runs: cycles of Set and Reset. Forming comes before them and
        pulses after them, if they were used on this device. Raises Refused if a value is wrong."""
        values, labels = self._values(), self._labels()
        forms = "form" in self._used
        pulses = [name for name in ("set pulse", "reset pulse") if name in self._used]
        jobs = [values.job("form", labels)] if forms else []
        if not is_switched_by_sweeps(values.profile):
            pulses = pulses or ["set pulse", "reset pulse"]
        elif not pulses or self._used & {"set", "reset"}:
            jobs.append(values.loops(labels, first="reset" if forms else "set"))
        return jobs + [values.job(action, labels) for action in pulses]

    def act(self, action: str) -> None:
        try:
            job = self._values().job(action, self._labels())
        except Refused as error:
            self.rows.explain(action, str(error))
            return
        self.rows.explain(action, "")
        self._action_of[job] = action
        self.acted.emit()
        try:
            self.line.add(action, job)
        except Refused as error:
            self.problem.emit(str(error))

    def take_keys(self) -> None:
        if self.isVisible():
            self.setFocus()

    def check_device(self) -> None:
        """Another device starts afresh, and gets none of the actions asked for the last."""
        if not self._is_built or self._device == (device := self._present_device()):
            return
        self._device, self.steps, self._used = device, [], set()
        self.line.drop_waiting()
        self._present()
        self._recall_soon.start()

    def showEvent(self, event: object) -> None:  # noqa: N802
        self._build()
        if not (isinstance(event, QEvent) and event.spontaneous()):
            self._take_keys_soon.start()  # after the tabs have moved the focus

    def keyPressEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        assert event
        action = _KEYS.get(event.key())  # type: ignore[call-overload]
        if action and self.hasFocus() and event.modifiers() == Qt.KeyboardModifier.NoModifier:
            if not self._held.is_repeat(event):
                self.act(action)
        else:
            event.ignore()

    def keyReleaseEvent(self, event: QKeyEvent | None) -> None:  # noqa: N802
        assert event
        self._held.note_release(event)

    def focusInEvent(self, event: object) -> None:  # noqa: N802
        self._say_whether_keys_work()

    def focusOutEvent(self, event: object) -> None:  # noqa: N802
        self._say_whether_keys_work()

    def _build(self) -> None:
        if self._is_built:
            return
        self._is_built = True
        self.rows, self.view = ActionRows(self._memory), DeviceView()
        self.keys, self.activity = label(wrap=True), Line("title")
        self.rows.pressed.connect(self.act)
        self.rows.entered.connect(self.take_keys)
        self.rows.cell.textChanged.connect(self.check_device)
        self.line.changed.connect(self._show_activity)
        rows = scrolled(self.rows)
        rows.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        left = boxed(column(rows, self.activity, self.keys, self.tools, grow=rows))
        left.setFixedWidth(_WIDTH * self.fontMetrics().averageCharWidth() // 6)
        self.setLayout(row(left, self.view, grow=self.view, margin=6))
        self._say_whether_keys_work()
        self._suit_bench()
        if self._station.job is None:
            self._station.measuring.compute(warm_up, lambda _: None, lambda _: None)

    def _values(self) -> HandValues:
        self._build()
        if self._connection is None:
            raise Refused(NO_BENCH)
        profile, cell = self._connection.spec.layout.profile, self.rows.cell.text().strip()
        return HandValues(self.rows.typed(), profile, cell)

    def _bench_changed(self) -> None:
        if self._station.connection is not self._connection:
            self._connection, self._connected_at = self._station.connection, time.time()
            if self._is_built:
                self._suit_bench()

    def _suit_bench(self) -> None:
        if self._connection:
            layout = self._connection.spec.layout
            self.rows.suit(layout.profile, layout.array is not None)
        self.check_device()

    def _present_device(self) -> tuple[tuple[str, str, str], Connection | None]:
        return (*self._place(), self.rows.cell.text().strip()), self._connection

    def _recall(self) -> None:
        """Runs with no device's name, or on a device emulated earlier, may be of any device."""
        (place, connection), device = self._present_device(), self._device
        if connection is None:
            return

        def done(stored: list[HistoryStep]) -> None:
            if device == self._device:
                latest = {step.path.resolve(): step for step in stored + self.steps}
                self.steps = list(latest.values())
                self._present()

        since = 0.0 if place[1] and not connection.spec.emulated else self._connected_at
        profile, folder = self._values().profile_as_typed(), self._station.folder
        task = partial(stored_steps, folder, place, profile, connection.simulated, since)
        self._station.computing.compute(task, done, self._report, "stored history")

    def _is_of_this_device(self, job: QueuedRun) -> bool:
        place = job.labels.sample, job.labels.device, job.values.get("cell", "")
        return (place, self._connection) == self._device

    def _ended(self, job: QueuedRun) -> None:
        if not (job.path and self._connection and self._is_of_this_device(job)):
            return
        device = self._device

        def done(step: HistoryStep) -> None:
            if device == self._device and all(each.path != step.path for each in self.steps):
                self.steps.append(step)
                self._present()

        action = self._action_of.get(job, "")
        task = partial(step_of, job.path, self._values().profile_as_typed(), action)
        self._station.computing.compute(task, done, self._report, _LANE)

    def _report(self, error: Exception) -> None:
        self.problem.emit(f"The device's history is not complete. {error}")

    def _present(self) -> None:
        self.view.present(self.steps, bool(self._connection and self._connection.simulated))

    def _show_activity(self) -> None:
        actions = [action for action, _ in self.line.asked]
        self._used.update(actions[:1])
        self.activity.say(
            ", then ".join(ACTIONS[each].title for each in actions) + "…" * any(actions)
        )
        for name, button in self.rows.buttons.items():
            button.setDown(name in actions[:1])
        if actions and actions[0] in ("form", "set", "reset"):
            self._frames.start()
        else:
            self._frames.stop()

    def _draw_growing_sweep(self) -> None:
        (action, job), feed = self.line.asked[0], self._station.feed
        if not (feed and feed.sketches and self.isVisible() and self._is_of_this_device(job)):
            return
        feed.advance()
        if not feed.sketches[0].is_blank and isinstance(panel := feed.sketches[0].panel(), Panel):
            for mark in [each for each in panel.marks if each.role == "data"][:1]:
                self.view.draw_curves((mark.x, mark.y), action)

    def _say_whether_keys_work(self) -> None:
        if self._is_built:
            on = "The keys are on: each letter acts at once."
            off = "The keys are off. To turn them on, click here."
            self.keys.setText(on if self.hasFocus() else off)
            restyle(self.keys, "objectName", "" if self.hasFocus() else "faint")
