"""The window and its measuring process, each of which may die without the other."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest

import labctl
from labctl.benches.serving import serve
from labctl.services.unattended import unattended_runs

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")

MINE = """
import os, time, labctl
from pathlib import Path

class Mine(labctl.Procedure):
    name = "mine"
    roles = ("smu",)
    streams = {"rows": {"n": labctl.Column()}}

    def plan(self):
        return [labctl.Bias("top", 0.5, 1e-3)]

    def acquire(self):
        self.bench.smu.bias(*self.plan())
        self.record("rows", n=[1, 2])
        Path("pid").write_text(str(os.getpid()))
        print("measuring", flush=True)
        while not Path("enough").exists():
            self.bench.clock.sleep(0.01)
            time.sleep(0.01)
        self.record("rows", n=[3])
"""
PRESS_RUN = """
import multiprocessing
if not multiprocessing.parent_process():
    from PyQt6.QtCore import QTimer
    from labctl.gui.window import Window

    def press_run(window, event=None):
        if not window.station.connection:
            return QTimer.singleShot(20, lambda: press_run(window))
        window.panel.choose("mine")
        window.panel.run.click()
        window.panel.run.click()

    Window.showEvent = press_run
"""


def until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def only_run():
    (path,) = Path("runs").glob("*.h5")
    return labctl.load(path)


@pytest.fixture
def measuring_window(spawn, tmp_path, monkeypatch):
    """A window in a program of its own, with one run under way and another waiting."""
    Path("mine.py").write_text(MINE + PRESS_RUN)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    process = spawn("gui", "--bench", "sim:b1500:resistor", "--plugin", "mine.py")
    assert process.stdout.readline() == "measuring\n"
    yield process
    Path("enough").touch()


@pytest.fixture
def served():
    with serve("sim:b1500:resistor") as emulators:
        emulators.write_bench("served.toml")
        yield


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGINT"])
def test_a_signal_ends_the_program_in_good_order(measuring_window, ending):
    if ending == "SIGINT":  # Ctrl-C reaches every process of the terminal
        os.kill(int(Path("pid").read_text()), signal.SIGINT)
    measuring_window.send_signal(getattr(signal, ending))
    assert measuring_window.wait(30) == 130
    run = only_run()
    assert (run.procedure, run.status, run.streams["rows"].rows) == ("mine", "aborted", 2)


def test_a_run_outlives_its_window_and_no_other_begins(measuring_window):
    measuring_window.kill()
    until(unattended_runs)
    Path("enough").touch()
    assert measuring_window.stdout.read() == ""  # every process that shares the pipe has ended
    run = only_run()
    assert (run.status, run.streams["rows"]["n"].tolist()) == ("finished", [1, 2, 3])
    assert not unattended_runs()


def test_the_next_window_shows_such_a_run_and_outputs_off_stops_it(measuring_window, start):
    measuring_window.kill()
    user = start()
    user.until(user.window.unattended.isVisible)
    assert only_run().path.name in user.window.unattended.message.text()
    user.window.outputs_off()
    user.until(lambda: not user.window.unattended.isVisible())
    assert only_run().status == "aborted"


def test_a_measuring_process_that_dies_raises_the_alarm_until_the_bench_is_seen_safe(
    served, real_processes, start
):
    Path("mine.py").write_text(MINE)
    user = start("served.toml")
    window = user.window
    window.load_procedures(Path("mine.py"))
    first, _ = user.run("mine"), user.run("iv", stop="1 V", points="3")
    user.until(lambda: Path("pid").exists() and Path("pid").read_text())
    os.kill(int(Path("pid").read_text()), signal.SIGKILL)
    user.until(window.alarm.isVisible)
    assert user.states() == ["failed", "paused"] and window.station.connection is None
    assert labctl.load(first.path).status == "interrupted"

    user.connect("served.toml")
    assert not window.alarm.isVisible()
    window.queue.resume()
    user.finish()
    resistance = labctl.load(window.queue.jobs[1].path).summary["resistance_ohm"]
    assert resistance == pytest.approx(1e4, rel=0.01)


def test_a_process_that_dies_while_it_opens_a_simulator_raises_no_alarm(start):
    window = start().window
    window.station.connect_to("sim:b1500:rram")
    window.station.measuring.lost.emit(None)
    assert not window.alarm.isVisible() and "has ended" in window.notice.message.text()
