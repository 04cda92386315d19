"""Finds a missing system library before Qt does, since Qt then aborts the process."""

import ctypes
import os
import sys
from pathlib import Path

from PyQt6.QtCore import QLibraryInfo
from PyQt6.QtWidgets import QApplication  # noqa: F401


def load_qt() -> None:
    """Raises OSError if the X11 plug-in is needed and cannot be loaded."""
    chosen = os.environ.get("QT_QPA_PLATFORM") or os.environ.get("WAYLAND_DISPLAY") or "xcb"
    plugin = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath), "platforms/libqxcb.so")
    if sys.platform == "linux" and chosen == "xcb":
        ctypes.CDLL(str(plugin))
