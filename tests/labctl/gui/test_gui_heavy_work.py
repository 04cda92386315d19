"""Forms that are slow to check, and runs, folders and arrays that are large."""

import gc
import threading
import weakref

import numpy as np

import labctl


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
        user.until(lambda: user.window.live.path)
        user.until(lambda: all(each() is None for each in held))
    finally:
        gc.enable()
