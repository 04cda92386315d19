"""pytest-qt's own plug-in ends the whole suite where Qt cannot load, so it is set up here."""

import gc
import multiprocessing
import os
import socket
import threading
import time
from pathlib import Path
from typing import ClassVar

import pytest

import labctl
from labctl.plugins.loading import LOADED
from procedures.framework.procedure import PROCEDURES

os.environ["QT_QPA_PLATFORM"] = "offscreen"
try:
    from PyQt6.QtTest import QTest  # noqa: F401
    from PyQt6.QtWidgets import QApplication

    MISSING = ""
except ImportError as error:
    if os.environ.get("CI"):
        raise
    MISSING = f"Qt cannot be loaded: {error}"


class Skipped(pytest.Module):
    def collect(self):
        pytest.skip(MISSING)


def pytest_pycollect_makemodule(module_path, parent):
    return Skipped.from_parent(parent, path=module_path) if MISSING else None


@pytest.fixture(scope="session")
def application():
    from pytestqt.qt_compat import qt_api

    qt_api.set_qt_api("pyqt6")
    return QApplication.instance() or QApplication(["labctl"])


@pytest.fixture
def qtbot(application, request):
    from pytestqt.exceptions import capture_exceptions
    from pytestqt.qtbot import QtBot

    with capture_exceptions() as raised:
        yield QtBot(request)
    if raised:
        raise raised[0][1]


class User:
    """Works the window through its widgets."""

    def __init__(self, window, qtbot):
        self.window, self.panel, self.qtbot = window, window.panel, qtbot

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=20_000)

    def activate(self, window):
        """Keys go to the active window."""
        window.activateWindow()
        self.until(window.isActiveWindow)

    def connect(self, name):
        self.window.bench_bar.choose(name)
        self.window.bench_bar.connect_button.click()
        self.until(lambda: not self.window.station.connecting)

    def fill(self, procedure, **values):
        """Returns what the form says of the values."""
        self.panel.choice.chosen.emit(procedure)
        self.panel.form.fill(values)
        return self.verdict()

    def verdict(self):
        self.until(lambda: self.panel.verdict.text() != "Checking…")
        return self.panel.verdict.text()

    def run(self, procedure, **values):
        self.panel.choose(procedure, values)
        self.panel.run.click()
        return self.window.queue.jobs[-1]

    def choose(self, text):
        next(action for action in self.panel.more.actions() if action.text() == text).trigger()

    def pick(self, box, text):
        """An entry of a drop-down list, once it is there."""
        self.until(lambda: box.findText(text) >= 0)
        box.setCurrentText(text)
        box.activated.emit(box.currentIndex())

    def finish(self):
        self.until(lambda: not self.window.queue.having("checking", "waiting", "running"))

    def states(self):
        return [job.state for job in self.window.queue.jobs]


@pytest.fixture(autouse=True)
def threads_for_processes(monkeypatch, tmp_path):
    """The window's processes become threads, behind the same pipe. They then start at once, and
    see a test's procedures and emulators."""
    from labctl.gui import worker

    def start_thread():
        ours, theirs = multiprocessing.Pipe()
        thread = threading.Thread(target=worker.serve, args=[theirs], daemon=True)
        thread.start()
        return ours, thread.join

    start_process = worker.start_process
    monkeypatch.setattr(worker, "start_process", start_thread)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return start_process


@pytest.fixture
def real_processes(threads_for_processes, monkeypatch):
    monkeypatch.setattr("labctl.gui.worker.start_process", threads_for_processes)


@pytest.fixture
def start(qtbot, tmp_path):
    """`start(bench)` opens a window, with settings of its own, and gives its user."""
    from PyQt6 import sip

    from labctl.gui.memory import Memory
    from labctl.gui.window import Window

    windows = []

    def open_window(bench="sim:b1500:resistor"):
        windows.append(window := Window(Memory(tmp_path / "settings.ini"), bench, seed=1))
        window.show()
        user = User(window, qtbot)
        user.until(lambda: not window.station.connecting)
        return user

    yield open_window
    for window in windows:
        window.release()
        sip.delete(window)
    windows.clear()
    gc.collect(1)


LIVE = """
visa_library = "@py"
analyser = {{ model = "b1500", address = "TCPIP::127.0.0.1::{port}::SOCKET" }}
terminals = {{ top = {{ smu = 3 }}, bottom = "ground" }}
simulation = {{ device = "resistor" }}
device.limits.top = {{ voltage = ["-2 V", "2 V"], current = "1 mA" }}
"""


@pytest.fixture
def live_file():
    """A bench that is said to be real, at a port of ours on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        Path("live.toml").write_text(LIVE.format(port=reserved.getsockname()[1]))
        yield "live.toml"


@pytest.fixture
def rigs(monkeypatch):
    """Puts emulators behind whatever bench the window opens, even one whose file says it is real,
    and lists their rigs. The analyser can be given a fault."""
    from instruments.core.clock import VirtualClock
    from labctl.benches.bench_file import simulated_counterpart
    from labctl.benches.connect import open_rig
    from labctl.benches.rig import Rig
    from simulated_backends.emulators.faults import Faulty

    made = []

    def open_emulated(plan, seed, **_):
        preset = simulated_counterpart(plan, "resistor").preset
        made.append(rig := Rig(plan, preset, VirtualClock(), seed))
        rig.analyser = rig.emulators["b1500"] = Faulty(rig.emulators["b1500"], rig.clock)
        return open_rig(plan, rig, seed)

    monkeypatch.setattr("labctl.services.measuring.open_spec", open_emulated)
    return made


@pytest.fixture(autouse=True)
def own_procedures_forgotten():
    plugged_in, loaded = dict(PROCEDURES.plugged_in), list(LOADED)
    yield
    LOADED[:] = loaded
    PROCEDURES.plugged_in = plugged_in


@pytest.fixture
def hold(own_procedures_forgotten):
    """Adds the procedure `hold`, which biases the device until it is stopped or let go."""
    let_go = threading.Event()

    class Hold(labctl.Procedure):
        name = "hold"
        roles = ("smu",)
        streams: ClassVar = {"reads": {"time": labctl.Column("s"), "current": labctl.Column("A")}}
        voltage = labctl.Quantity("Bias", "V", 0.5)

        def plan(self):
            return [labctl.Bias("top", self.voltage, 1e-3)]

        def acquire(self):
            self.bench.smu.bias(*self.plan())
            self.record("reads", time=[0, 1, 2], current=[1e-6, 3e-6, 2e-6])
            self.progress(0.5, "holding")
            while not let_go.is_set():
                self.bench.clock.sleep(1e-3)
                time.sleep(2e-3)

    return let_go
