"""labctl as the offline bundle's installer leaves it."""

import csv
import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import labctl

pytestmark = pytest.mark.skipif(
    "LABCTL_TEST_BUNDLE" not in os.environ, reason=".ci/wine/run installs the bundle"
)
CLOSE = 0x10
PLAN = """
bench = "sim:b1500:resistor"
devices = ["A1", "試料 2", "CON"]
[[step]]
procedure = "iv"
parameters = { stop = "1 V", points = 5 }
"""


def command(*words):
    """What labctl.exe writes to a pipe."""
    program = Path(sys.executable).with_name("labctl.exe")
    done = subprocess.run([program, *words], input=b"", capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def visible_windows():
    user32, found, window = ctypes.WinDLL("user32"), {}, 0
    while window := user32.FindWindowExW(None, ctypes.c_void_p(window), None, None):
        title = ctypes.create_unicode_buffer(200)
        user32.GetWindowTextW(ctypes.c_void_p(window), title, len(title))
        if user32.IsWindowVisible(ctypes.c_void_p(window)):
            found[title.value] = ctypes.c_void_p(window)
    return found


def test_these_tests_use_the_installed_copy():
    assert Path(labctl.__file__).is_relative_to(os.environ["LOCALAPPDATA"])


def test_the_demo_writes_its_report():
    command("demo", "--epochs", "1")
    assert "SIMULATED" in Path("labctl-demo/report.html").read_text("utf-8").upper()


def test_piped_output_keeps_its_units():
    assert b" kohm" in command("run", "iv", "stop=1V", "--bench", "sim:b1500:resistor")


def test_a_plan_runs_in_worker_processes_in_an_awkward_folder():
    Path("plan.toml").write_text(PLAN, "utf-8")
    folder = Path("Müller & 試料 (night)")
    command("plan", "plan.toml", "--out", folder, "--processes", "2")
    with (folder / "plan.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["device"] for row in rows] == ["A1", "試料 2", "CON"]
    for row in rows:
        sweep = labctl.load(folder / row["file"]).streams["iv"]
        assert sweep["current"] == pytest.approx(sweep["voltage"] / 1e4, abs=1e-6)


def test_the_shortcut_opens_the_window_with_no_console(monkeypatch):
    monkeypatch.delenv("QT_QPA_PLATFORM", raising=False)  # the window's own tests set it
    os.startfile(Path.home() / "Desktop" / "labctl.lnk")
    deadline = time.monotonic() + 120
    while not (found := [each for title, each in visible_windows().items() if "SIMUL" in title]):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    user32, pid = ctypes.WinDLL("user32"), ctypes.c_ulong()
    user32.GetWindowThreadProcessId(found[0], ctypes.byref(pid))
    program = psutil.Process(pid.value)
    assert not any("python" in title for title in visible_windows())
    assert Path(program.cmdline()[0]).name == "pythonw.exe"
    assert Path(program.cwd()) == Path.home() / "Documents" / "labctl"
    user32.PostMessageW(found[0], CLOSE, 0, 0)
    assert program.wait(120) == 0
