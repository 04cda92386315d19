"""The window's menus, which also hold every keyboard shortcut."""

from functools import partial
from typing import TYPE_CHECKING

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QMenu, QPushButton

from labctl.gui.widgets import add_action, choose_files

if TYPE_CHECKING:
    from labctl.gui.window import Window


def menus_of(window: "Window") -> list[QMenu]:
    return [_file(window), _run(window), _view(window)]


def _file(window: "Window") -> QMenu:
    def choose_procedures() -> None:
        title = "Load your own procedures"
        choose_files(window, title, lambda paths: window.load_procedures(paths[0]), "*.py")

    def import_files() -> None:
        window.tabs.setCurrentWidget(window.browser)
        window.browser.act.choose_imports()

    menu = QMenu("&File", window)
    add_action(menu, "Connect to a bench file…", window.bench_bar.choose_file, "Ctrl+B")
    add_action(menu, "Load your own procedures…", choose_procedures, "Ctrl+L")
    add_action(menu, "Import…", import_files, "Ctrl+I")
    add_action(menu, "Quit", window.close, "Ctrl+Q")
    return menu


def _run(window: "Window") -> QMenu:
    panel, queue = window.panel, window.queue

    def on_the_form(button: QPushButton) -> None:
        """A key must not run a form that the user cannot see."""
        if panel.isVisible():
            button.click()

    menu = QMenu("&Run", window)
    add_action(menu, "Run", partial(on_the_form, panel.run), "Ctrl+Return")
    add_action(menu, "Add to queue", partial(on_the_form, panel.add), "Ctrl+Shift+Return")
    add_action(menu, "Start the queue", queue.resume, "F5")
    add_action(menu, "Pause the queue", queue.pause, "F6")
    add_action(menu, "Abort this run", window.station.abort, "F8")
    # An open list, menu, dialog or cell editor takes Esc for itself. Nothing takes Shift+Esc.
    add_action(menu, "Outputs off", window.outputs_off, "Esc")
    anywhere = add_action(menu, "Outputs off, from any dialog", window.outputs_off, "Shift+Esc")
    anywhere.setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)
    menu.addSeparator()
    add_action(menu, "Next device", window.labels_bar.step, "Ctrl+N")
    menu.addActions(panel.more.actions())
    return menu


def _view(window: "Window") -> QMenu:
    def search() -> None:
        window.tabs.setCurrentWidget(window.browser)
        window.browser.search.setFocus()

    menu, tabs = QMenu("&View", window), window.tabs
    for place in range(tabs.count()):
        show = partial(tabs.setCurrentIndex, place)
        add_action(menu, tabs.tabText(place), show, f"Ctrl+{place + 1}")
    add_action(menu, "Search runs", search, "Ctrl+F")
    menu.addSeparator()
    add_action(menu, "Large plots", window.large.toggle, "F11")
    dark = add_action(menu, "Dark theme", lambda: window.set_dark(dark.isChecked()), "Ctrl+D")
    dark.setCheckable(True)
    dark.setChecked(window.memory.get("dark", False))
    return menu
