"""The levels that the device gets as a sweep ends, however it ends."""

from itertools import groupby

import numpy as np
import pytest

from instruments.core.errors import Aborted
from labctl import Status, Sweep

pytestmark = pytest.mark.parametrize("analyser", ["b1500", "k4200", "k2400", "k2450", "k2600"])


@pytest.fixture
def watched(rigged, analyser):
    """A 10 kΩ resistor, and each level that its top terminal is set to."""
    bench, rig = rigged(f"sim:{analyser}:resistor")
    levels, drive = [], rig.circuit.drive

    def noting(port, setting):
        if setting and rig.circuit.wiring.get(port) == 0:
            levels.append(round(setting.voltage, 2))
        drive(port, setting)

    rig.circuit.drive = noting
    with bench:
        yield bench, levels


def polarities(levels):
    return [sign for sign, _ in groupby(np.sign([each for each in levels if each]))]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("double", "readings"), [(False, 7), (True, 12)])
def test_an_abort_never_brings_back_the_other_polarity(watched, sign, double, readings):
    bench, levels = watched
    taken = []
    bench.clock.should_stop = lambda: len(taken) >= readings
    with pytest.raises(Aborted):
        for block in bench.smu.sweep(Sweep("top", -sign, sign, 10, 1e-3, double, delay=0.5)):
            taken.extend(block.voltage)
    assert taken[-1] * sign > 0
    assert polarities(levels) == [-sign, sign]


def test_a_stop_on_compliance_never_brings_back_the_other_polarity(watched):
    bench, levels = watched
    sweep = Sweep("top", -0.5, 2.0, 11, 110e-6, double=True, stop_on_compliance=True)
    *_, last = bench.smu.sweep(sweep)
    assert (last.voltage[-1], last.status[-1]) == (pytest.approx(1.25), Status.COMPLIANCE)
    assert polarities(levels) == [-1, 1]


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize(
    ("start", "stop", "points"), [(-1, 1, 5), (1, -0.5, 5), (-1, 1, 2), (2, 1, 3), (1, 0, 3)]
)
def test_a_finished_sweep_gives_its_own_levels_and_no_other(watched, start, stop, points, double):
    bench, levels = watched
    asked = np.linspace(start, stop, points)
    asked = np.r_[asked, asked[::-1]] if double else asked
    blocks = list(bench.smu.sweep(Sweep("top", start, stop, points, 1e-3, double, hold=0.1)))
    assert np.concatenate([b.voltage for b in blocks]) == pytest.approx(asked, abs=1e-3)
    assert np.concatenate([b.current["top"] for b in blocks]) == pytest.approx(
        asked / 1e4, abs=2e-7
    )
    assert (np.diff(np.concatenate([b.time for b in blocks])) > 0).all()
    assert polarities(levels) == polarities(asked)
    assert levels[-1] == 0
    # The first level comes back only where the sweep itself returns to it.
    visits = [level for level, _ in groupby(each for each in levels if each)]
    assert visits.count(start) == 1 + double
