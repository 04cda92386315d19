"""The noise analysis on traces made here from formulas, without the device models."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import signal

from labctl import Refused, Status, analyse
from labctl.analysis.noise.spectra import welch
from labctl.analysis.tables.plot_tables import plot_table
from labctl.analysis.tables.table import Table

Q, KT = 1.602177e-19, 1.380649e-23 * 298.15
DT = 1e-3


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def table(**columns):
    stream = Table(**{name: (np.asarray(values), "") for name, values in columns.items()})
    stream.source = None
    return stream


def trace(current, time=None, **more):
    time = DT * np.arange(len(current)) if time is None else time
    stream = table(time=time, current=current, **more)
    return SimpleNamespace(
        path="made-up.h5", streams={"data": stream}, summary={}, parameters={}, bench_file=""
    )


def with_reference(biased, reference, voltage=1.0, **chain):
    records = table(
        first=[0, len(biased)],
        reference=[0, 1],
        condition=[0, 0],
        voltage=[voltage, 0.0],
        **{name: [value, value] for name, value in ({"interval": DT} | chain).items()},
    )
    samples = table(current=np.r_[biased, reference])
    streams = {"samples": samples, "records": records}
    return SimpleNamespace(
        path="made-up.h5", streams=streams, summary={}, parameters={}, bench_file=""
    )


def result_of(run, **options):
    return {key: values[0] for key, values in analyse(run, "noise", **options).items()}


def coloured(rng, density, count=2**16, interval=DT):
    frequency = np.fft.rfftfreq(count, interval)[1:]
    size = np.sqrt(density(frequency) / (2 * interval))
    return np.fft.irfft(np.fft.rfft(rng.normal(size=count)) * np.r_[0, size])


def white(rng, density, count=2**15, aperture=DT):
    return rng.normal(0, np.sqrt(density / (2 * aperture)), count)


def jumping(rng, low, high, count):
    """0 and 1, with exponential dwells of these means."""
    ends = np.cumsum(rng.exponential([low, high], (count, 2)))
    return np.searchsorted(ends, DT * np.arange(count)) % 2


def test_the_spectrum_agrees_with_scipy(rng):
    samples = coloured(rng, lambda f: 1 + 30 / f)
    ours = welch([samples], DT, 1024).bands
    frequency, density = signal.welch(samples, 1 / DT, nperseg=1024, detrend="linear")
    assert ours.frequency[:2] == approx(frequency[2:4])
    assert ours.density[:2] == approx(density[2:4])
    assert ours.density[-1] == approx(density[384:-1].mean(), rel=1e-3)


def test_the_95_percent_band_holds_the_truth_that_often(rng):
    bands = [welch([white(rng, 1.0, 4096)], DT, 512).bands.band() for _ in range(60)]
    low, high = np.concatenate(bands, axis=1)
    assert np.mean((low < 1) & (high > 1)) == approx(0.95, abs=0.025)


@pytest.mark.parametrize("slope", [0.7, 1.0, 2.0])
def test_slope_level_and_corner(rng, slope):
    found = result_of(trace(1e-8 + coloured(rng, lambda f: 1e-26 * (1 + (20 / f) ** slope))))
    assert found["noise_type"] == "1/f + white"
    assert found["slope"] == approx(slope, abs=0.08)
    assert found["corner_Hz"] == approx(20, rel=0.25)
    assert found["white_A2_per_Hz"] == approx(1e-26, rel=0.1, abs=0)


def test_a_trace_from_an_unknown_chain_gets_only_an_apparent_fano_factor(rng):
    run = trace(1e-8 + white(rng, 0.5 * 2 * Q * 1e-8, aperture=DT / 10))
    found = result_of(run)
    assert found["fano"] is None and "aliasing" in found["note"]
    assert found["apparent_fano"] == approx(5, rel=0.04)
    assert result_of(run, aperture="100 us")["apparent_fano"] == approx(0.5, rel=0.04)


def test_fano_factor_through_floor_offset_bandwidth_and_aliasing(rng):
    """The chain is built at 32 times the sample rate, with a pole above half that rate."""
    shot, floor = 0.4 * 2 * Q * 1e-9, 1e-28

    def through_chain(density):
        fine = coloured(rng, lambda f: density / (1 + (f / 600) ** 2), 2**20, DT / 32)
        return fine[::32] + rng.normal(2e-10, 2e-13, 2**15)

    run = with_reference(
        1e-9 + through_chain(shot + floor),
        through_chain(floor),
        bandwidth=600,
        digitiser_noise=2e-13,
    )
    found = result_of(run)
    assert found["noise_type"] == "shot"
    assert found["fano"] == approx(0.4, rel=0.06)
    assert 0.005 < found["fano_error"] < 0.04
    assert abs(found["slope"]) < 0.05
    spectrum = plot_table(run, "relative_spectrum")
    assert np.nanmedian(spectrum["density"]) == approx(shot, rel=0.1, abs=0)
    assert np.nanmedian(spectrum["S/I²"]) == approx(shot / 1e-18, rel=0.1, abs=0)


def test_aliased_flicker_is_not_taken_for_shot_noise(rng):
    fine = coloured(rng, lambda f: 1e-24 / f, 2**20, DT / 64)
    samples = fine.reshape(-1, 64)[:, :8].mean(axis=1)
    found = result_of(with_reference(1e-8 + samples, white(rng, 1e-31), aperture=DT / 8))
    assert (found["noise_type"], found["fano"]) == ("1/f", None)
    assert found["slope"] == approx(1, abs=0.05)


def test_a_floor_that_hides_the_device_gives_no_fano_factor(rng):
    shot = 2 * Q * 1e-9
    run = with_reference(1e-9 + white(rng, 11 * shot), white(rng, 10 * shot), aperture=DT)
    found = result_of(run)
    assert (found["noise_type"], found["fano"], found["slope"]) == ("hidden", None, None)
    assert "hides the device" in found["note"]


@pytest.mark.parametrize("scatter", [0.0, 0.2])
def test_a_flickering_last_digit_is_neither_noise_nor_telegraph(rng, scatter):
    found = result_of(trace(1e-12 * np.rint(1000.4 + rng.normal(0, scatter, 5000))))
    assert found["noise_type"] == "hidden" and "resolution" in found["note"]


@pytest.mark.parametrize("floor", [0.0, 0.7])
def test_thermal_noise_is_not_subtracted_with_the_reference(rng, floor):
    thermal = 4 * KT / 1e6
    biased, reference = (white(rng, (1 + floor) * thermal) for _ in range(2))
    run = with_reference(1e-7 + biased, reference, 0.1, aperture=DT, zero_bias_conductance=1e-6)
    found = result_of(run)
    assert (found["noise_type"], found["fano"]) == ("thermal", None)
    assert found["white_A2_per_Hz"] == approx(thermal, rel=0.06, abs=0)


def test_mains_lines_and_drift_do_not_bias_the_fit(rng):
    time = DT * np.arange(2**15)
    hum = 3e-11 * np.sin(2 * np.pi * 60 * time) + 3e-12 * np.sin(2 * np.pi * 180 * time)
    found = result_of(trace(1e-8 + 1e-11 * time + hum + white(rng, 1e-27)))
    assert found["lines_Hz"] == approx([60, 180], abs=0.2)
    assert found["noise_type"] == "white"
    assert found["white_A2_per_Hz"] == approx(1e-27, rel=0.04, abs=0)
    assert found["drift_share"] == approx(0.029, abs=0.002)


def test_missing_flagged_and_late_samples_leave_the_spectrum_as_it_was(rng):
    current = 1e-8 + coloured(rng, lambda f: 1e-26 * (1 + 5 / f))
    time = DT * (np.arange(2**16) + rng.uniform(-0.1, 0.1, 2**16))
    time[40_000:] += 100.0  # a second record, which starts at another level
    current[40_000:] += 1e-9
    status = np.where(rng.random(2**16) < 0.02, Status.COMPLIANCE, 0).astype(np.uint8)
    current[status > 0] = 1e-6
    kept = rng.random(2**16) > 0.25
    status[1:][~kept[:-1]] |= np.uint8(Status.GAP)
    found = result_of(trace(current[kept], time[kept], status=status[kept]))
    assert found["samples_flagged"] == np.count_nonzero(current[kept] == 1e-6)
    assert found["white_A2_per_Hz"] == approx(1e-26, rel=0.06, abs=0)
    assert found["slope"] == approx(1, abs=0.12)
    assert found["corner_Hz"] == approx(5, rel=0.3)


@pytest.mark.parametrize(
    ("time", "words"),
    [
        (np.geomspace(1, 1e4, 999), "too uneven"),
        (np.arange(20.0), "Record more"),
        (np.ones(99), "no times"),
    ],
)
def test_a_trace_without_a_spectrum_says_why(rng, time, words):
    found = result_of(trace(white(rng, 1e-26, len(time)), time))
    assert found["slope"] is None and words in found["note"]


def test_a_sweep_is_refused(rng):
    with pytest.raises(Refused, match="steady bias"):
        analyse(trace(white(rng, 1e-26, 500), voltage=np.linspace(0, 1, 500)), "noise")


@pytest.mark.parametrize(("low", "high"), [(0.02, 0.1), (0.006, 0.004)])
def test_telegraph_levels_and_dwell_times_across_gaps(rng, low, high):
    count = 200_000
    current = 1e-8 + 1e-9 * jumping(rng, low, high, count) + rng.normal(0, 1e-10, count)
    kept = np.arange(count) % 5000 < 4000
    run = trace(current[kept], DT * np.flatnonzero(kept))
    found = result_of(run)
    assert found["noise_type"] == "telegraph"
    assert [found["low_level_A"], found["high_level_A"]] == approx([1e-8, 1.1e-8], abs=1e-11)
    for level, dwell in (("low", low), ("high", high)):
        assert found[f"{level}_dwell_s"] == approx(dwell, abs=3.5 * found[f"{level}_dwell_error_s"])
    rate = 1 / low + 1 / high
    assert found["lorentzian_Hz"] == approx(rate / (2 * np.pi), rel=0.15)
    correlation = plot_table(run, "autocorrelation")
    lag, value = correlation["lag"][1:6], correlation["correlation"][1:6]
    assert -np.polyfit(lag, np.log(value), 1)[0] == approx(rate, rel=0.15)
    histogram = plot_table(run, "noise_histogram")
    upper = histogram["fluctuation"] + found["current_A"] > 1.05e-8
    assert histogram["share"][upper].sum() == approx(high / (low + high), abs=0.02)


def test_hum_and_one_step_are_not_telegraph_noise(rng):
    time = DT * np.arange(20_000)
    for shape in (np.sin(2 * np.pi * 7.3 * time), time > 9):
        found = result_of(trace(1e-8 + 1e-9 * shape + rng.normal(0, 2e-11, len(time))))
        assert "jumps" not in found


def test_a_long_record_is_never_held_whole(rng, monkeypatch):
    monkeypatch.setattr("labctl.analysis.noise.samples._CHUNK", 2**14)
    run = trace(white(rng, 1e-26, 2**20))
    analyse(trace(white(rng, 1e-26, 999)), "noise")  # so that imports are not counted
    tracemalloc.start()
    found = result_of(run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["white_A2_per_Hz"] == approx(1e-26, rel=0.02, abs=0)
    assert peak < run.streams["data"]["current"].nbytes / 3
