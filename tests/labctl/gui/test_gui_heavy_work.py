"""Forms that are slow to check, and runs, folders and arrays that are large."""

import gc
import shutil
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.gui.plots.image_plot import ImagePlot
from labctl.plotting.sketches import Grid
from labctl.running.sessions import session
from labctl.services.jobs import read_assignments


def test_the_bench_on_offer_follows_the_values(start):
    class Sized(labctl.Procedure):
        name = "sized"
        roles = ("array",)
        cells = labctl.Count("Cells", 1)

        def __init__(self, bench=None, **values):
            super().__init__(bench, **values)
            if self.cells > 27:
                self.default_bench = "sim:array-stack:fe-diode"

        def plan(self):
            if self.cells > self.bench.array.size or self.cells == 13:
                raise labctl.Refused("Not so many.")
            return ()

        def acquire(self):
            pass

    user = start("sim:array-9x3:transistor")
    assert user.fill("sized", cells="13") == "Not so many." and not user.panel.offer.isVisible()
    assert user.fill("sized", cells="28") == "Not so many." and user.panel.offer.isVisible()
    user.panel.offer.click()
    user.until(lambda: user.panel.verdict.text().startswith("Applies"))
    assert user.window.station.connection.name == "sim:array-stack:fe-diode"


def test_a_form_that_is_loading_holds_up_no_other_run_nor_closing(start):
    loading, loaded = threading.Event(), threading.Event()

    class Slow(labctl.Procedure):
        name = "slow"

        def complete(self):
            loading.set()
            loaded.wait(60)

    user = start()
    try:
        user.panel.choose("slow")
        user.until(loading.is_set)
        slow = user.run("slow")
        user.window.queue.remove([slow])
        assert user.fill("iv", stop="1 V", points="3").startswith("Applies")
        user.panel.run.click()
        user.finish()
        user.window.close()
        user.until(lambda: not user.window.isVisible())
        assert user.states() == ["finished"]
    finally:
        loaded.set()


def test_checks_and_runs_let_go_of_their_data(start, monkeypatch):
    monkeypatch.setattr("labctl.services.process._IDLE", 0.01)
    held = []

    class Loads(labctl.Procedure):
        name = "loads"
        size = labctl.Count("Size", 1)

        def complete(self):
            self.data = np.zeros(self.size)
            held.append(weakref.ref(self.data))
            if self.size == 2:
                raise labctl.Refused("Not that size.")

        def acquire(self):
            pass

    user = start()
    gc.disable()
    try:
        assert user.fill("loads", size="2") == "Not that size."
        assert held and all(each() is None for each in held)
        user.run("loads", size="3")
        user.until(lambda: user.window.live.runs)
        user.until(lambda: all(each() is None for each in held))
    finally:
        gc.enable()


def test_the_list_follows_its_folder_and_keeps_search_and_selection(start):
    first = labctl.run("iv", "sim:b1500:resistor", points=3, stop=1, sample="kept").path.resolve()
    copies = [Path(shutil.copy(first, first.with_name(f"copy{n}.h5"))) for n in range(3)]
    user = start()
    runs = user.window.browser.list
    user.window.tabs.setCurrentWidget(user.window.browser)
    user.window.browser.reveal(first)
    user.until(lambda: runs.count_text() == "4 of 4 in runs")
    user.window.browser.search.setText("kept copy")
    assert runs.count_text() == "3 of 4 in runs" and runs.selected() == []

    runs.setCurrentItem(runs.rows[copies[1]])
    copies[0].unlink()
    copies[1].touch()
    user.run("iv", stop="1 V", points="3")
    user.until(lambda: runs.count_text() == "3 of 5 in runs")
    runs.browse(runs.folder)
    user.until(lambda: runs.count_text() == "2 of 4 in runs")
    assert runs.selected() == [copies[1]]


def test_imports_take_options_and_go_on_past_a_refused_file(start):
    Path("good.csv").write_text("V,I\n0,0\n1,1e-3\n")
    user = start()
    browser = user.window.browser
    browser.import_files([Path("gone.csv"), Path("good.csv")], r"sample=W3\a")
    user.until(lambda: browser.view.runs)
    assert browser.view.runs[0].sample == r"W3\a"
    assert user.window.notice.message.text().startswith("Imported 1 of 2 files. ")
    assert read_assignments(r"a=C:\x#1 b='c d'") == {"a": r"C:\x#1", "b": "c d"}


def test_a_scripts_run_opens_without_what_it_did_not_measure(start):
    number = labctl.Column()
    streams = {
        "epochs": dict.fromkeys(("epoch", "loss", "accuracy"), number),
        "model": {"0.weight": labctl.Column(shape=(300, 300))},
    }
    plots = (
        labctl.Plot("Accuracy", "epochs", "epoch", ("accuracy",)),
        labctl.Plot("Both", "epochs", "epoch", ("loss", "accuracy")),
    )
    with session(labctl.open_bench("sim:b1500:resistor"), "torch", streams, plots=plots) as run:
        run.record("epochs", epoch=[1, 2], loss=[0.5, 0.25], accuracy=np.nan)
        run.record("model", **{"0.weight": np.zeros((1, 300, 300))})
    user = start()
    browser = user.window.browser
    browser.reveal(run.path)
    user.until(lambda: browser.view.runs)
    ((canvas, sketch),) = browser.view.plots.shown
    assert sketch.plot.title == "Both" and [y.tolist() for _, y in canvas.drawn] == [[0.5, 0.25]]


def test_a_large_map_is_drawn_from_a_sample_until_it_is_zoomed(qtbot):
    units = dict.fromkeys(("row", "column", "value"), "")
    grid = Grid(labctl.Plot("Map", "cells", "column", ("value",), "map", split="row"), units)
    cells = np.arange(3000 * 5).reshape(3000, 5)
    for block in np.split(cells.ravel(), 30):
        grid.add({"row": block // 5, "column": block % 5, "value": block})
    assert np.array_equal(grid.values, cells)

    canvas = ImagePlot()
    canvas.present(grid.panel())
    (item,) = canvas._images
    assert np.array_equal(item.image, cells[::3])
    canvas.box.setRange(yRange=(2000, 2010), padding=0)
    qtbot.waitUntil(lambda: np.array_equal(item.image, cells[2000:2011]))
    assert item.mapRectToView(item.boundingRect()).top() == pytest.approx(1999.5)
