"""Analyses of traces against the formula that made the data, however a lab may have saved it.

`--effort 50` tries many more seeds.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import signal

from labctl import Refused
from labctl.analysis import result_of
from labctl.analysis.reliability.endurance import cell_is_dead
from labctl.analysis.tables.quantities import QUANTITIES
from labctl.analysis.tables.table import Table
from labctl.storage.sources import Source

TEN_YEARS = 3.15576e8


def pytest_generate_tests(metafunc):
    if "rng" in metafunc.fixturenames:
        seeds = metafunc.config.getoption("--effort")
        metafunc.parametrize("rng", range(seeds), indirect=True)


@pytest.fixture
def rng(request, effort):
    return np.random.default_rng(request.param)


def summary_of(run, analysis, **options):
    result = result_of(replace(run, path=Path(run.path), simulated=False), analysis, **options)
    assert any(len(mark.x) for panel in result.figure.panels for mark in panel.marks)
    return result.summary()


@pytest.fixture
def foreign(run_of):
    """`foreign(analysis, options, **columns)` analyses an import. A column may come with a unit."""

    def analysed(analysis, options=None, **columns):
        record = Table(
            **{
                name: each
                if isinstance(each, tuple)
                else (np.asarray(each, float), QUANTITIES[name])
                for name, each in columns.items()
            }
        )
        record.source, record.flags = Source(quantities={name: name for name in columns}), None
        return summary_of(replace(run_of(), streams={"data": record}), analysis, **options or {})

    return analysed


def noisy(rng, values, share=0.05):
    return values * (1 + rng.normal(0, share, np.shape(values)))


# Each takes the times and the conductances of reads, and gives columns and options.
SAVED_AS = {
    "as it is": lambda t, g: ({"time": t, "conductance": g}, {}),
    "shifted clock": lambda t, g: ({"time": t + 86_000, "conductance": g}, {}),
    "other units": lambda t, g: ({"time": (t / 60, "min"), "resistance": (1e-3 / g, "kohm")}, {}),
    "negative read": lambda t, g: ({"time": t, "current": -0.2 * g, "voltage": 0 * g - 0.2}, {}),
    "magnitudes": lambda t, g: ({"time": t, "current": 0.2 * g, "voltage": 0 * g - 0.2}, {}),
    "half the points": lambda t, g: ({"time": t[::2], "conductance": g[::2]}, {}),
    "series resistor": lambda t, g: (
        {"time": t, "resistance": 1 / g + 1e4},
        {"series_resistor": 1e4},
    ),
}


@pytest.mark.parametrize("saved", SAVED_AS)
def test_retention_of_a_stretched_exponential(foreign, rng, saved):
    time = np.arange(0.0, 4000, 4)
    reads = noisy(rng, 5e-5 * np.exp(-((time / 5000) ** 0.7)))
    columns, options = SAVED_AS[saved](time, reads)
    found = foreign("retention", options | {"loss": 0.3}, **columns)
    assert found["retention"] == "falls by 30 % within the run"
    truth = 5000 * (-np.log(0.7)) ** (1 / 0.7)
    assert found["retention_time_s"] == approx(truth, abs=4 * found["retention_time_error_s"])
    assert found["retention_time_error_s"] < 0.15 * truth


@pytest.mark.parametrize("exponent", [-0.05, 0.02])
def test_the_ten_year_interval_holds_the_truth(foreign, rng, exponent):
    time, held = np.geomspace(1, 1e4, 41), 0
    for _ in range(8):
        found = foreign("retention", time=time, conductance=noisy(rng, time**exponent, 0.005))
        low, high = found["extrapolated_ten_year_interval_S"]
        held += low < TEN_YEARS**exponent < high < 2 * low
    assert held >= 6


@pytest.mark.parametrize("memory", [0.0, 0.99])
def test_noise_that_wanders_is_no_loss_of_the_state(foreign, rng, memory):
    wander = signal.lfilter([1], [1, -memory], rng.normal(size=4000))[1000:]
    reads = np.exp(0.07 * wander / wander.std())
    found = foreign("retention", time=np.arange(3000.0), conductance=reads)
    assert "retention_time_s" not in found
    assert abs(found["drift_per_decade_share"]) < 5 * found["drift_per_decade_error_share"]


def test_a_state_that_collapses_is_timed_but_not_extrapolated(foreign, rng):
    time = np.arange(1.0, 200)
    on, off = noisy(rng, np.where(time < 120, 1e-4, 2e-5), 0.02), noisy(rng, 0 * time + 1e-6)
    off[50] *= 30  # one glitch
    found = foreign("retention", time=time, on_conductance=on, off_conductance=off)
    assert found["on"]["retention_time_s"] == approx(119.5, abs=1.5)
    assert "no law" in found["on"]["extrapolated_ten_year_conductance"]
    assert "no change" in found["off"]["retention"]


@pytest.mark.parametrize("analysis", ["retention", "decay"])
def test_time_that_runs_backwards_is_refused(run_of, analysis):
    reads = np.exp(-np.arange(40) / 10)
    run = run_of(time=np.arange(40.0) % 25, conductance=reads, current=reads)
    with pytest.raises(Refused, match="backwards at row 26"):
        result_of(run, analysis)


FATES = {  # the on and off levels over some of 300 reads, and the last good read
    "survived": ({}, 300),
    "recovered": ({range(100, 110): (1, 1)}, 300),
    "failed, stuck off": ({range(50, 60): (20, 20), range(200, 300): (1, 1)}, 200),
    "failed, stuck on": ({range(200, 300): (20, 20)}, 200),
    "failed, window closed": ({range(200, 300): (5, 4)}, 200),
    "failed, switches only at times": ({range(200, 210): (1, 1), range(211, 300, 2): (1, 1)}, 200),
    "undecided: the last reads failed": ({range(297, 300): (1, 1)}, 297),
}


@pytest.mark.parametrize("fate", FATES)
def test_endurance_gives_the_fate_of_a_cell(foreign, rng, fate):
    changes, last_good = FATES[fate]
    levels = np.tile([20.0, 1.0], (300, 1))
    for rows, level in changes.items():
        levels[rows] = level
    (on, off), cycle = noisy(rng, 1e-6 * levels).T, 10.0 * np.arange(1, 301)
    on[20:30] = np.nan  # missing cycles
    for columns in (
        {"on_conductance": on, "off_conductance": off},
        {"on_resistance": (1e-3 / on, "kohm"), "off_resistance": (1e-3 / off, "kohm")},
        {"on_current": -0.2 * on, "off_current": -0.2 * off},
        {"on_conductance": off, "off_conductance": on},
    ):
        found = foreign("endurance", cycle=cycle, **columns)
        assert (found["endurance"], found["endurance_cycles"]) == (fate, 10 * last_good)
        assert (found["cycles_read"], found["on_off_ratio"]) == (290, approx(20, rel=0.03))
        assert cell_is_dead(found) == ("stuck" in fate or "closed" in fate)


@pytest.mark.parametrize(("ratio", "fate"), [(1.0, "did not switch"), (1.8, "survived")])
def test_a_narrow_window_is_judged_against_its_noise(foreign, rng, ratio, fate):
    on, off = noisy(rng, np.outer([ratio, 1], np.ones(200)))
    assert foreign("endurance", on_conductance=on, off_conductance=off)["endurance"] == fate


def test_cycles_in_doubt_widen_the_error_of_a_life_and_are_not_claimed(run_of):
    run = run_of(
        cycle=np.arange(1, 16), on_conductance=[9.0] * 10 + [1.0] * 5, off_conductance=np.ones(15)
    )
    found = summary_of(replace(run, summary={"most_uncounted_cycles": 7}), "endurance")
    assert (found["endurance_cycles"], found["endurance_error_cycles"]) == (10, 8)


def trains(up, down, lengths, cycles=3):
    rise, fall = (
        np.expm1(-nu * np.arange(1, n + 1) / n) / np.expm1(-nu)
        for nu, n in zip((up, down), lengths, strict=True)
    )
    return 1e-5 * (1 + 3 * np.r_[0, np.tile(np.r_[rise, 1 - fall], cycles)])


@pytest.mark.parametrize(
    ("up", "down", "lengths"), [(10, 8, (100, 100)), (0.5, 4, (120, 70)), (-2, 15, (200, 200))]
)
def test_trains_are_found_without_their_pulses(foreign, rng, up, down, lengths):
    reads = noisy(rng, trains(up, down, lengths))
    for columns in (
        {"conductance": reads},
        {"conductance": (1e6 * reads + 30, "uS")},
        {"conductance": reads[::2]},
        {"conductance": reads[: -lengths[1] // 2]},
        {"current": 0.2 * reads, "voltage": np.full(len(reads), -0.2)},
    ):
        found = foreign("nonlinearity", **columns)
        for name, truth in (("potentiation", up), ("depression", down)):
            error = found[f"{name}_nonlinearity_error"]
            assert found[f"{name}_nonlinearity"] == approx(truth, abs=4 * error + 0.1)
            assert error < 0.4 + 0.2 * abs(truth)


def test_the_ends_and_the_states_of_trains_are_free_of_noise_extremes(foreign, rng):
    reads = trains(6, 6, (200, 200)) + rng.normal(0, 1e-6, 1201)
    found = foreign("pulse-response", conductance=reads)
    assert (found["potentiation_trains"], found["depression_trains"]) == (3, 3)
    assert found["end_ratio"] == approx(4, rel=0.08)
    assert found["conductance_ratio"] > 4.5
    assert foreign("state-count", conductance=reads)["potentiation_states"] in (7, 8, 9)


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        (np.ones(100), "the reads have no such train"),
        (1.0 + 9 * (np.arange(100) > 50), "does not follow a saturating curve"),
    ],
)
def test_what_is_no_gradual_train_has_no_nonlinearity(foreign, rng, shape, reason):
    assert foreign("nonlinearity", conductance=noisy(rng, shape))["potentiation"] == reason


@pytest.mark.parametrize("sign", [1, -1])
def test_switching_amplitudes_under_noise(foreign, rng, sign):
    ramp = np.linspace(0.05, 3, 60)
    rise, fall = (1 / (1 + np.exp((middle - ramp) / 0.15)) for middle in (1.7, 1.2))
    reads, amplitude = noisy(rng, np.r_[0, rise, 1 - fall] + 0.2), sign * np.r_[0, ramp, -ramp]
    found = foreign("pulse-switching", conductance=reads, amplitude=amplitude)
    amplitudes = found["set_amplitude_V"], found["reset_amplitude_V"]
    assert amplitudes == approx((1.7 * sign, -1.2 * sign), abs=0.1)


@pytest.mark.parametrize("saved", [np.positive, np.negative, np.abs])
def test_pulse_energy_whatever_the_sign_of_the_current(foreign, rng, saved):
    voltage = np.outer([1, -2, 1, -2], np.pad(np.ones(100), 50)).ravel()
    current, time = saved(noisy(rng, voltage / 1e3)), 5 + 1e-6 * np.arange(800)
    found = foreign("pulse-energy", time=time, voltage=voltage, current=current + 1e-6)
    assert found["energy_per_pulse_J"] == approx(2.5e-7, rel=0.02)
    found = foreign("pulse-energy", time=time, voltage=voltage, current=rng.normal(0, 1e-6, 800))
    assert "noise" in found["pulse_energy"]


@pytest.mark.parametrize("sign", [1, -1])
def test_relaxation_under_noise_and_an_offset(run_of, rng, sign):
    delay = np.r_[-200:-100, 5:300] * 1e-8
    current = 1e-5 + 1e-4 * (delay > 0) * np.exp(-np.abs(delay) / 4e-7)
    current, same = sign * (current + rng.normal(0, 5e-6, len(delay))), np.ones(len(delay))
    found = summary_of(
        run_of(amplitude=sign * same, width=same, delay=delay, current=current), "relaxation"
    )
    assert found["relaxation_time_s"] == approx([4e-7], abs=4 * found["relaxation_time_error_s"][0])


def test_levels_are_counted_only_where_they_stand_apart(run_of, rng):
    pattern = np.tile(np.arange(4), 40)
    response = np.array([1.0, 2.0, 1.02, 3.0])[pattern] + rng.normal(0, 0.05, 160)
    run = run_of(pattern=pattern, bits=np.full(160, 2), response=-response)
    assert summary_of(run, "stream-levels")["distinct_levels"] == 3
    found = summary_of(run_of(target=pattern + 1.0, conductance=response), "state-separation")
    assert found["states_overlap"]
    assert found["state_means_S"] == approx([1, 2, 1.02, 3], abs=0.04)


def coloured(rng, density, count=2**15):
    frequency = np.fft.rfftfreq(2 * count, 1e-3)[1:]
    size = np.sqrt(density(frequency) / 2e-3)
    return np.fft.irfft(np.fft.rfft(rng.normal(size=2 * count)) * np.r_[0, size])[:count]


@pytest.mark.parametrize(
    ("slope", "passed", "corner"),
    [
        (1, lambda f: 1 / (1 + (f / 60) ** 2) ** 2, 38.6),
        (0, lambda f: 1 / (1 + (f / 100) ** 8), 100),
        (2, lambda f: 1, 0),
    ],
    ids=["1/f behind two stages", "white behind a Butterworth filter", "no filter"],
)
def test_a_filter_is_told_from_the_device(foreign, rng, slope, passed, corner):
    current = -1e-9 + coloured(rng, lambda f: 1e-24 * passed(f) / f**slope + 1e-32)
    found = foreign("noise", time=77 + 1e-3 * np.arange(len(current)), current=current)
    assert found["slope"] == approx([slope], abs=0.15)
    assert found.get("roll_off_Hz", [0]) == approx([corner], rel=0.25)


def test_noise_is_split_at_measured_bias_steps_and_skips_their_settling(foreign, rng):
    voltage, since = np.repeat([0.1, -0.2, 0.4], 4000), np.arange(12_000) % 4000
    current = (
        1e-6 * voltage * (1 + np.exp(-since / 5) * (voltage != 0.1) + rng.normal(0, 0.01, 12_000))
    )
    measured = voltage + rng.normal(0, 2e-3, 12_000)
    found = foreign("noise", time=1e-3 * np.arange(12_000), voltage=measured, current=current)
    assert found["voltage_V"] == approx([0.1, -0.2, 0.4], abs=1e-3)
    assert found["deviation_A"] == approx([1e-9, 2e-9, 4e-9], rel=0.05, abs=0)
    assert found["noise_type"] == ["white"] * 3


@pytest.mark.parametrize("kind", [1, -1], ids=["n-type", "p-type"])
@pytest.mark.parametrize("points", [201, 101])
def test_transfer_under_noise(foreign, rng, kind, points):
    up = np.linspace(-1, 3, points)
    gate, threshold = np.r_[up, up[::-1]], np.repeat([0.9, 0.4], points)
    current = noisy(rng, 1e-5 * np.maximum(gate - threshold, 0)) + rng.normal(0, 1e-10, len(gate))
    measured = kind * (gate + rng.normal(0, 1e-3, len(gate)))
    for saved in (kind * current, np.abs(current)):
        found = foreign("transfer", gate_voltage=measured, drain_current=saved)
        thresholds = sorted(kind * found[f"{way}_threshold_V"] for way in ("rising", "falling"))
        assert thresholds == approx([0.4, 0.9], abs=0.2)
        assert found["hysteresis_V"] == approx(0.5, abs=0.03)
        assert "on_off_ratio" not in found
        assert 3e4 < found["on_off_ratio_at_least"] < 1e6


def test_an_ambipolar_curve_has_its_threshold_on_the_stronger_side(foreign, rng):
    gate = np.linspace(-2, 4, 241)
    current = noisy(
        rng, 1e-8 + 1e-5 * np.maximum(gate - 1, 0) + 2e-5 * np.maximum(-1 - gate, 0), 0.01
    )
    found = foreign("transfer", gate_voltage=gate, drain_current=current)
    assert found["rising_threshold_V"] == approx(1, abs=0.1)
    assert -1 <= found["ambipolar_minimum_V"] <= 1


@pytest.mark.parametrize("saved", [np.positive, np.negative, np.abs])
def test_output_with_a_measured_gate_and_any_sign_of_current(foreign, rng, saved):
    drain, gate = np.tile(np.linspace(0, -0.5, 101), 3), np.repeat([0.0, -2.0, -4.0], 101)
    current = noisy(rng, -1e-4 * gate * drain) + rng.normal(0, 1e-9, 303)
    columns = {"drain_voltage": drain, "gate_voltage": gate + rng.normal(0, 1e-4, 303)}
    found = foreign("output", drain_current=saved(current), **columns)
    assert found["channel_conductance_S"][:2] == approx([4e-4, 2e-4], rel=0.15)
    assert (found["channel_conductance_S"][2] or 0) < 1e-6


@pytest.mark.parametrize("height", [1, -0.6], ids=["peak", "dip"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_decay_starts_where_its_plateau_ends(foreign, rng, height, sign):
    time = np.linspace(0, 10, 2000)
    shape = (time > 1) * np.exp(-np.maximum(time - 4, 0) / 0.8)
    current = sign * 1e-6 * (1 + height * (shape + rng.normal(0, 0.05, 2000)))
    found = foreign("decay", time=time + 500, current=(1e9 * current, "nA"))
    assert found["decay_time_s"] == approx(0.8, rel=0.08)


@pytest.mark.parametrize(("rest", "height"), [(0, 1), (0, -1), (-0.5, 2)])
def test_pulses_on_a_noisy_gate_are_counted_once(foreign, rng, rest, height):
    tick = np.arange(3000)
    on = (tick >= 500) & (tick < 2000) & (tick % 500 < 200)
    gate = rest + height * (on + rng.normal(0, 0.05, 3000))
    tail = (tick >= 1700) * np.exp(-np.abs(tick - 1700) / 200)
    current = 1e-7 * (1 + on * (tick // 500) + tail + rng.normal(0, 0.05, 3000))
    columns = {"time": 9 + tick * 1e-3, "gate_voltage": gate, "current": current}
    found = foreign("epsc", **columns)
    assert (found["pulses_found"], found["gain"]) == (3, approx(3, rel=0.06))
    assert foreign("decay", **columns)["decay_time_s"] == approx(0.2, rel=0.08)


@pytest.mark.parametrize(("scale", "level"), [(1, 1), (100, 1), (1, 0)])
def test_facilitation_as_a_ratio_a_percentage_or_an_excess(foreign, rng, scale, level):
    interval = np.geomspace(5e-3, 2, 40)
    values = scale * (level + 0.6 * (np.exp(-interval / 0.1) + rng.normal(0, 0.05, 40)))
    found = foreign("ppf", interval=(1e3 * interval, "ms"), facilitation=values)
    assert found["ppf_time_s"] == approx(0.1, rel=0.25)


@pytest.mark.parametrize("offset", [0, 0.3])
def test_an_stdp_window_under_noise_and_an_offset(foreign, rng, offset):
    delay = np.r_[-40:0, 1:41] * 2.5e-3
    change = np.sign(delay) * np.exp(-np.abs(delay) / 0.02) + offset + rng.normal(0, 0.05, 80)
    found = foreign("stdp", delay=delay, change=change)
    assert (found["causal_time_s"], found["acausal_time_s"]) == approx((0.02, 0.02), rel=0.25)


@pytest.mark.parametrize("sign", [1, -1], ids=["Z''", "-Z''"])
def test_an_equivalent_circuit_under_noise(foreign, rng, sign):
    ohms, farads = np.array([[2e3, 5e3], [1e-9, 1e-7]])
    frequency = np.geomspace(1, 1e6, 60)
    impedance = (ohms / (1 + 2j * np.pi * frequency[:, None] * ohms * farads)).sum(axis=1)
    impedance *= 1 + rng.normal(0, 0.05, 120).view(complex)
    columns = {"resistance": impedance.real, "reactance": sign * impedance.imag}
    found = foreign("equivalent-circuit", frequency=frequency, **columns)["at 0 V"]
    assert found["resistances_ohm"] == approx(ohms, rel=0.1)
    assert found["capacitances_F"] == approx(farads, rel=0.15, abs=0)


def test_true_probabilities_are_miscalibrated_only_by_chance(run_of, rng):
    probabilities = rng.dirichlet([0.5] * 4, 2000)
    labels = (rng.random((2000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    found = summary_of(run_of(probabilities=probabilities, label=labels), "uncertainty")
    assert 0.3 < found["calibration_error"] / found["calibration_error_by_chance"] < 2
    bold = probabilities**3 / (probabilities**3).sum(axis=1, keepdims=True)
    found = summary_of(run_of(probabilities=bold, label=labels), "uncertainty")
    assert found["calibration_error"] > 5 * found["calibration_error_by_chance"]


def test_the_entropy_of_biased_bits(run_of, rng):
    run = run_of(raw_bits=np.packbits(rng.random(8000) < 0.7))
    sources = run_of(source=np.arange(4), failed_sources=np.zeros(4, int)).streams["data"]
    found = summary_of(replace(run, streams=run.streams | {"sources": sources}), "entropy")
    assert found["plain_min_entropy"] == approx(-np.log2(0.7), abs=0.04)
    assert found["autocorrelation_inside_band_share"] > 0.85
