"""A long series is planned by its bounds and played in parts, and neither changes anything."""

import numpy as np
import pytest

import labctl
from instruments.core.requests import Sweep, SweepPulse, Waveform
from procedures.framework.short_plans import bounding_amplitudes, repeated


def planned(name, bench, values):
    with labctl.open_bench(bench, seed=1) as opened:
        try:
            procedure = labctl.make_procedure(name, opened, **values)
            return procedure.check(), procedure.values()
        except labctl.Refused as refusal:
            return "refused", str(refusal).split(".")[-2]  # the remedy


@pytest.mark.parametrize(
    "bench", ["sim:b1500:fe-diode", "sim:k4200:rram", "sim:k4200:1t1r", "sim:k2600:rram"]
)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("pulse-iv", {"points": 100, "cycles": 3}),
        ("pulse-iv", {"points": 100, "cycles": 3, "width": "1 ms", "sense": "during"}),
        ("pulse-iv", {"points": 300, "stop": "9 V"}),
        ("pulse-iv", {"points": 100, "width": "1 ms", "edge": "200 us"}),
        ("stdp", {"slots": 100}),
        ("stdp", {"slots": 100, "reset_amplitude": "-9 V"}),
    ],
)
def test_a_short_plan_says_what_the_whole_list_does(monkeypatch, bench, name, values):
    short = planned(name, bench, values)
    monkeypatch.setattr("procedures.framework.short_plans._MOST_LISTED", 10**9)
    assert short == planned(name, bench, values)


def test_the_plan_of_kinetics_counts_every_test_pulse_and_refuses_any_beyond_the_limits():
    def plan(amplitudes, widths):
        values = {"amplitudes": amplitudes, "widths": widths, "repeats": 2}
        return planned("kinetics", "sim:k4200:fe-capacitor", values)[0]

    one, many = plan("1", "1us"), plan("1,3,2", "1us,100us,10us,10us")
    for_each_test = plan("1,1", "1us").pulses - one.pulses
    assert many.pulses == one.pulses + 11 * for_each_test and many.highest == 3
    assert plan("1,9,2", "1us,10us") == plan("1,2", "1us,10ns,10us") == "refused"


def test_the_amplitudes_on_both_sides_of_a_change_of_range_are_listed():
    volts = np.linspace(-12, 12, 2401).round(2)
    listed = set(volts[bounding_amplitudes(volts)])
    assert {-12, -10.01, -10, -0.01, 0, 0.01, 10, 10.01, 12} <= listed
    assert len(listed) < 60


@pytest.mark.parametrize("times", [0, 1, 2, 7])
@pytest.mark.parametrize(
    "pulse",
    [
        Waveform((0, 1e-6, 2e-6, 3e-6, 4e-6), {"top": (0, 1, 0, -1, 0)}, 3),
        Sweep("top", 0.5, 1, 2, 1e-4, pulse=SweepPulse(10e-3, 0.1)),
    ],
)
def test_a_repeated_request_counts_as_its_copies_do(pulse, times):
    with labctl.open_bench(
        "sim:k4200:rram" if isinstance(pulse, Waveform) else "sim:b1500:rram"
    ) as bench:
        assert bench.check(repeated(pulse, times)) == bench.check([pulse] * times)


@pytest.mark.parametrize("bench", ["sim:b1500:fe-diode", "sim:k4200:rram"])
@pytest.mark.parametrize(
    ("name", "stream", "values"),
    [
        ("pulse-iv", "reads", {"points": 4, "sense": "after"}),
        ("pulse", "pulse", {"set_pulses": 13, "reset_pulses": 1, "pulses_per_read": 2}),
        ("pulse", "pulse", {"set_pulses": 7, "reset_pulses": 4, "set_last_width": "20 us"}),
    ],
)
def test_a_series_in_parts_gives_the_same_pulses(monkeypatch, bench, name, stream, values):
    whole = labctl.run(name, bench, seed=1, cycles=2, **values)
    for module in ("framework.sequenced", "pulsed.pulse"):
        monkeypatch.setattr(f"procedures.{module}.MOST_AT_ONCE", 3)
    parted = labctl.run(name, bench, seed=1, cycles=2, **values)
    assert parted.cost["pulses"] == whole.cost["pulses"]
    for column in ("pulse", "cycle", "amplitude", "width"):
        assert np.array_equal(parted.streams[stream][column], whole.streams[stream][column])
