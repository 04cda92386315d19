"""The menus, which also hold every keyboard shortcut."""

from functools import partial
from typing import TYPE_CHECKING

from PyQt6.QtWidgets import QMenu

from labctl.gui.widgets import add_action, choose_files

if TYPE_CHECKING:
    from labctl.gui.window import Window


def add_menus(window: "Window") -> None:
    bar = window.menuBar()
    assert bar
    file, run, view = menus = [QMenu(title, window) for title in ("&File", "&Run", "&View")]
    for menu in menus:
        bar.addMenu(menu)

    def choose_procedures() -> None:
        choose_files(
            window, "Load your own procedures", lambda p: window.load_procedures(p[0]), "*.py"
        )

    def search() -> None:
        window.tabs.setCurrentWidget(window.browser)
        window.browser.search.setFocus()

    def import_files() -> None:
        window.tabs.setCurrentWidget(window.browser)
        window.browser.choose_imports()

    add_action(file, "Connect to a bench file…", window.bench_bar.choose_file, "Ctrl+B")
    add_action(file, "Load your own procedures…", choose_procedures, "Ctrl+L")
    add_action(file, "Import…", import_files, "Ctrl+I")
    add_action(file, "Quit", window.close, "Ctrl+Q")

    panel = window.panel
    add_action(run, "Run", panel.run.click, "Ctrl+Return")
    add_action(run, "Add to queue", panel.add.click, "Ctrl+Shift+Return")
    add_action(run, "Start the queue", window.queue.resume, "F5")
    add_action(run, "Pause the queue", window.queue.pause, "F6")
    add_action(run, "Abort this run", window.station.abort, "F8")
    add_action(run, "Outputs off\tEsc", window.outputs_off)
    run.addSeparator()
    add_action(run, "Next device", window.labels_bar.step, "Ctrl+N")
    run.addActions(panel.more.actions())

    for place in range(window.tabs.count()):
        show = partial(window.tabs.setCurrentIndex, place)
        add_action(view, window.tabs.tabText(place), show, f"Ctrl+{place + 1}")
    add_action(view, "Search runs", search, "Ctrl+F")
    view.addSeparator()
    add_action(view, "Large plots", window.large.toggle, "F11")
    dark = add_action(view, "Dark theme", lambda: window.set_dark(dark.isChecked()), "Ctrl+D")
    dark.setCheckable(True)
    dark.setChecked(window.memory.get("dark", False))
