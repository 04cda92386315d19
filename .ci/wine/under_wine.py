"""A pytest plug-in that starts Wine's desktop, and goes on where a crash of Wine left off."""

import ctypes
import os
from pathlib import Path

DONE = Path(os.environ["TESTS_DONE"])
_failed = set()


def pytest_configure():
    """If a test's child started the desktop, that would hold the child's pipes open for ever."""
    ctypes.WinDLL("user32").GetDesktopWindow()


def pytest_collection_modifyitems(items):
    done = set(DONE.read_text("utf-8").splitlines())
    items[:] = [item for item in items if item.nodeid not in done]


def pytest_runtest_logreport(report):
    if report.failed:
        _failed.add(report.nodeid)
    elif report.when == "teardown" and report.nodeid not in _failed:
        with DONE.open("a", encoding="utf-8") as file:
            print(report.nodeid, file=file)
