"""The end of a Windows session, and a computer that cannot be kept awake."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import labctl
from labctl.benches.log_off import WINDOW_TITLE
from labctl.running import sessions

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="elsewhere a signal is sent")
QUERY_END_SESSION, END_SESSION = 0x11, 0x16
PROGRAM = """
import os, time, labctl
bench = labctl.open_bench("served.toml")
bench.thermal.settle(120)
try:
    {work}
except labctl.Aborted:
    pass
time.sleep(600)
"""
IDLE = 'bench.smu.bias(labctl.Bias("top", 0.5, 1e-3)); print(os.getpid(), flush=True)'
RUNNING = f"""with labctl.session(bench, "hold", {{"s": {{"n": ""}}}}, out="hold.h5") as run:
        run.record("s", n=1)
        {IDLE}
        while True:
            bench.clock.sleep(0.01); time.sleep(0.01)"""


def write_live_bench(served):
    """A bench file that takes the served emulators for real instruments."""
    lines = [line for line in served.text.splitlines() if not line.startswith("simulated")]
    Path("live.toml").write_text("\n".join(lines), "utf-8")


def windows_of(pid):
    user32, found, window = ctypes.WinDLL("user32"), [], 0
    while window := user32.FindWindowExW(None, ctypes.c_void_p(window), None, WINDOW_TITLE):
        owner = ctypes.c_ulong()
        user32.GetWindowThreadProcessId(ctypes.c_void_p(window), ctypes.byref(owner))
        found += [window] * (owner.value == pid)
    return found


def tell(pid, message, is_ending=0):
    """As Windows does: each window in turn, waiting for its answer."""
    send = ctypes.WinDLL("user32").SendMessageW
    return [send(ctypes.c_void_p(each), message, is_ending, 0) for each in windows_of(pid)]


@pytest.fixture
def heated(serving, cleanup):
    """Starts a script on a hot, biased sample. Gives the served bench and the script's process."""

    def start(work):
        (served := serving("sim:b1500:resistor")).write_bench("served.toml")
        Path("program.py").write_text(PROGRAM.format(work=work), "utf-8")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = cleanup.enter_context(subprocess.Popen([sys.executable, "program.py"], **pipes))
        cleanup.callback(process.kill)
        return served, int(process.stdout.readline())

    return start


def set_point(served):
    with served.station.turn():
        return served.rig.emulators["thermal"]._point["SETP"]


@windows_only
def test_only_a_live_run_objects_to_a_restart(serving, eventually):
    write_live_bench(serving("sim:k4200:resistor", realtime=True))
    for name, objects in (("live.toml", True), ("sim:k4200:resistor", False)):
        with labctl.open_bench(name) as bench:
            with labctl.session(bench, "nothing", {}):
                assert (0 in tell(os.getpid(), QUERY_END_SESSION)) == objects
            eventually(lambda: all(tell(os.getpid(), QUERY_END_SESSION)))
        eventually(lambda: not windows_of(os.getpid()))


@windows_only
def test_a_run_ends_safely_before_the_session_does(heated, bias, eventually):
    served, pid = heated(RUNNING)
    tell(pid, END_SESSION, is_ending=0)  # the user has thought better of it
    assert (bias(served), set_point(served)) == (0.5, 120)
    assert labctl.load("hold.h5").status == "running"
    tell(pid, END_SESSION, is_ending=1)
    assert (bias(served), set_point(served)) == (0, 25)
    eventually(lambda: labctl.load("hold.h5").status == "aborted")
    assert labctl.load("hold.h5").streams["s"].rows == 1


@windows_only
def test_an_idle_bench_lets_the_session_end_once_it_is_safe(heated, bias):
    served, pid = heated(IDLE)
    assert tell(pid, QUERY_END_SESSION) == [1]
    tell(pid, END_SESSION, is_ending=1)
    assert (bias(served), set_point(served)) == (0, 25)


@windows_only
def test_the_guardian_holds_up_a_log_off_that_has_killed_its_program(heated, bias, eventually):
    served, pid = heated(IDLE)

    def guardians():
        return [each for each in psutil.pids() if each != pid and windows_of(each)]

    eventually(guardians)
    (guardian,) = guardians()
    psutil.Process(pid).kill()
    tell(guardian, END_SESSION, is_ending=1)
    assert (bias(served), set_point(served)) == (0, 25)


def test_a_computer_that_cannot_be_kept_awake_gets_one_sentence(
    serving, monkeypatch, caplog, recwarn
):
    write_live_bench(serving("sim:k4200:resistor", realtime=True))
    monkeypatch.delenv("WAKEPY_FAKE_SUCCESS")
    monkeypatch.setenv("WAKEPY_FORCE_FAILURE", "yes")
    sessions._warn_of_sleep.cache_clear()
    with labctl.open_bench("live.toml") as bench:
        for _ in range(2):
            with labctl.session(bench, "nothing", {}):
                pass
    assert caplog.messages == [
        "labctl cannot keep this computer awake, so turn off sleep in its power settings."
    ]
    assert not recwarn
