"""Remakes the pictures in docs/images. On Linux with no desktop, run it under xvfb-run.

With a folder as its argument, it saves every view there, in both themes. A width and a height
may follow.
"""

import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from labctl.gui.app import prepare
from labctl.gui.memory import Memory
from labctl.gui.window import Window

DOCS = Path(__file__).resolve().parents[1] / "docs" / "images"
LAPTOP = 1366, 700  # what a title bar and a task bar leave of 1366 × 768
IN_THE_DOCS = {
    "hands-on-light",
    "measure-light",
    "array-light",
    "runs-light",
    "wiring-light",
    "recipes-light",
    "training-dark",
}


def settle(application, window, seconds=1.0):
    """Until the queue is done and has then been quiet for a while."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        application.processEvents()
        time.sleep(0.01)
        if (
            not window.station.idle
            or window.queue.having("waiting", "checking")
            or window.station.computing.busy
        ):
            end = time.monotonic() + seconds


def scenes(window, wait):
    def run(name, bench=None, **values):
        window.tabs.setCurrentWidget(window.measure)
        if bench:
            window.station.connect_to(bench)
            wait(0.2)
        window.panel.choose(name, values)
        wait(0.3)
        window.panel.run.click()
        wait(1)

    labels = window.labels_bar
    labels.fields["sample"].setText("W3")
    labels.fields["device"].setText("r2c7")
    labels.fields["area"].setText("25 µm²")
    yield "first"
    for compliance in ("100 µA", "200 µA", "400 µA"):
        run("iv", cycles="5", set_compliance=compliance)
    yield "measure"
    for way in ("X–Y", "Data"):
        window.live.plots.ways[way].click()
        yield f"measure-{way}"
    window.live.plots.ways["Data"].click()

    window.tabs.setCurrentWidget(window.browser)
    wait(1)
    window.browser.list.selectRow(0)
    yield "one-run"
    window.browser.list.selectAll()
    wait(0.5)
    kinds = window.browser.comparison.boxes["kind"]
    kinds.setCurrentText("CDF")
    kinds.activated.emit(kinds.currentIndex())
    yield "runs"

    window.tabs.setCurrentWidget(window.hands_on)
    labels.step()
    yield "hands-on-empty"
    for action in ("set", "read", "reset", "read") * 10:
        window.hands_on.act(action)
        wait(0.1)
    yield "hands-on"

    window.tabs.setCurrentWidget(window.set_up)
    guide = window.set_up.guide
    guide.editor.open(Path(shutil.copy(DOCS.parents[1] / "examples/benches/1t1r.toml", ".")))
    for page in (guide.start, guide.instruments, guide.wiring, guide.device, guide.check):
        guide.go_to(page)
        yield page.title.lower()

    window.station.connect_to("sim:b1500:rram-pristine")
    wait(0.5)
    recipes = window.recipes
    window.tabs.setCurrentWidget(recipes)
    recipes.open(DOCS.parents[1] / "examples" / "campaign.toml")
    recipes.pages.devices.present(recipes.recipe)
    recipes.pages.devices.rows.setValue(3)
    recipes.pages.devices.grid.click()
    recipes.pages.steps.list.clearSelection()
    recipes.pages.steps.list.setCurrentRow(1)
    wait(0.5)
    recipes.run_bar.all.click()
    wait(1)
    yield "recipes"
    recipes.run_bar.dry.click()
    for page in (recipes.pages.devices, recipes.pages.settings, recipes.pages.text):
        recipes.pages.setCurrentWidget(page)
        yield f"recipe-{recipes.pages.tabText(recipes.pages.currentIndex()).lower()}"
    window.tabs.setCurrentWidget(window.queue_view)
    yield "queue"

    window.queue.remove(window.queue.jobs)
    window.tabs.setCurrentWidget(window.array)
    window.station.connect_to("sim:array-stack:fe-diode")
    wait(0.5)
    window.array.cell_actions.forms[2].fill({"pattern": "gradient"})
    for cells, action in (("0-511", 0), ("64-447", 2), ("138-142", 1), ("138", 1)):
        window.array.cells.setText(cells)
        window.array.cell_actions.tabs.setCurrentIndex(action)
        window.array.cell_actions.go.click()
        wait(0.3)
    window.array.cells.setText("138-142")
    yield "array"

    window.queue.remove(window.queue.jobs)
    run("bayesnn", "sim:array:fe-diode", network="chip", epochs="4", train_images="12000")
    yield "training-form"
    window.large.setChecked(True)
    yield "training"
    window.live.plots.ways["All"].click()
    yield "training-all"
    window.live.plots.ways["All"].click()
    run("noise", "sim:b1500:fe-diode-pad", samples="1024")
    yield "noise"
    window.large.setChecked(False)
    window.panel.choose("endurance")
    window.panel.form.fold.click()
    yield "long-form"
    window.panel.choose("transfer", {"stop": "1,5 V"})
    window.alarm.say("OUTPUTS MAY STILL BE ON. Turn them off at the instrument.")
    window.notice.say("An example of a message.")
    yield "mistakes"


def main():
    everything = Path(sys.argv[1]).resolve() if sys.argv[1:] else None
    application = prepare()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["HOME"] = os.environ["USERPROFILE"] = str(Path.cwd())  # paths then start with ~
        window = Window(Memory("settings.ini"), "sim:b1500:rram", seed=1)
        window.resize(*(map(int, sys.argv[2:]) if sys.argv[2:] else LAPTOP))
        window.show()
        for scene in scenes(window, lambda seconds: settle(application, window, seconds)):
            for theme in ("light", "dark"):
                name = f"{scene}-{theme}"
                if everything or name in IN_THE_DOCS:
                    window.set_dark(theme == "dark")
                    settle(application, window, 1.2 if theme == "light" else 0.2)
                    window.progress.clearMessage()
                    path = everything / f"{name}.png" if everything else DOCS / f"gui-{scene}.png"
                    window.grab().save(str(path))
                    if not everything:
                        Image.open(path).convert("RGB").quantize(256, 2).save(path, optimize=True)
        window.release()
        os.chdir(Path(folder).parent)


if __name__ == "__main__":
    main()
