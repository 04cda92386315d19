"""What the window remembers from one day to the next."""

import json
from pathlib import Path
from typing import Any

from PyQt6.QtCore import QSettings
from PyQt6.QtWidgets import QSplitter, QWidget


class Memory:
    def __init__(self, path: str | Path | None = None) -> None:
        ini = QSettings.Format.IniFormat
        self._settings = (
            QSettings(str(path), ini)
            if path
            else QSettings(ini, QSettings.Scope.UserScope, "labctl", "gui")
        )

    def get(self, key: str, default: Any) -> Any:
        try:
            return json.loads(self._settings.value(key))
        except (TypeError, ValueError):
            return default

    def set(self, key: str, value: Any) -> None:
        self._settings.setValue(key, json.dumps(value))

    def flush(self) -> None:
        self._settings.sync()

    def save_layout(self, window: QWidget) -> None:
        self._settings.setValue("layout/window", window.saveGeometry())
        for splitter in window.findChildren(QSplitter):
            self._settings.setValue(f"layout/{splitter.objectName()}", splitter.saveState())
        self.flush()

    def restore_layout(self, window: QWidget) -> None:
        window.restoreGeometry(self._settings.value("layout/window", b""))
        for splitter in window.findChildren(QSplitter):
            splitter.restoreState(self._settings.value(f"layout/{splitter.objectName()}", b""))
