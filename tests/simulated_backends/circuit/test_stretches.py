"""The short cuts through long trains and measured ramps agree with the long way."""

import numpy as np
import pytest

import labctl
from labctl.benches.presets import load_preset
from simulated_backends.circuit.repetition import USUAL_PACE, Segment, Stretches, StretchPace
from simulated_backends.circuit.sample import Circuit, Drive
from simulated_backends.emulators.waveforms.playback import Piece


def cycled(device, heights, periods, pace):
    """The circuit afterwards, and the number of stretches."""
    circuit = Circuit(
        load_preset(device).build(), {"top": 0, "bottom": 1}, np.random.default_rng(1)
    )
    circuit.drive("top", Drive(0.0, resistance=50))
    circuit.drive("bottom", Drive(0.0))
    period = []
    for volts in heights:
        period += [Segment(250e-9, {"top": volts}), Segment(5e-6, {}), Segment(250e-9, {"top": 0})]
    stretches, counts = Stretches(circuit, pace), []
    while left := periods - sum(counts):
        counts.append(min(stretches.longest(sum(counts)), left))
        stretches.play(period, counts[-1])
    return circuit, len(counts)


@pytest.mark.parametrize("heights", [(2.5, -2.5), (1.5, -1.5), (2.5, -1.2)])
def test_stretches_that_are_foreseen_add_no_error_to_a_films_cycling(heights):
    paces = USUAL_PACE, USUAL_PACE._replace(growth=0), StretchPace(300, 0, 0)
    ends = [cycled("fe-capacitor-pristine", heights, 300, pace)[0] for pace in paces]
    quick, steady, exact = (
        np.array([end.time, end.cost.energy, *end.cells["cycles"], *end.cells["wear"]])
        for end in ends
    )
    assert (abs(quick / exact - 1) <= abs(steady / exact - 1) + 0.005).all()
    assert ends[0].cells["up"] == pytest.approx(ends[1].cells["up"], abs=1e-3)


def test_only_periods_that_repeat_without_chance_get_the_longest_stretches():
    assert cycled("fe-capacitor", (2.5, -2.5), 10**4, USUAL_PACE)[1] < 15
    assert cycled("fe-capacitor", (0.9,), 100, USUAL_PACE)[1] > USUAL_PACE.one_by_one
    assert cycled("rram", (-1.3, 1.75), 100, USUAL_PACE)[1] > USUAL_PACE.one_by_one


def test_finer_steps_at_the_foot_of_a_ramp_would_not_change_a_loop(monkeypatch):
    usual = labctl.run("pv-loop", cycles=1, seed=1).streams["loop"]["charge"]
    monkeypatch.setattr(Piece, "height_between", lambda *_: 1.0)
    finer = labctl.run("pv-loop", cycles=1, seed=1).streams["loop"]["charge"]
    assert usual == pytest.approx(finer, abs=1e-3 * np.ptp(finer))
