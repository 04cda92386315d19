"""The simulated noise series, against their closed forms."""

import numpy as np
import pytest
from pytest import approx
from scipy import signal

from labctl.benches.presets import load_preset
from simulated_backends.circuit.noise import NoiseGenerator
from simulated_backends.devices.base import Stimulus, Trap


def in_records(count, records, interval, aperture, white=0.0, flicker=0.0, **more):
    source = NoiseGenerator(np.random.default_rng(2))
    starts = interval * count * np.arange(records)
    return np.concatenate(
        [source.draw(white, flicker, start, count, interval, aperture, **more) for start in starts]
    )


@pytest.mark.parametrize(
    ("count", "records", "interval", "duty"),
    [(2**18, 1, 1e-6, 1), (2**18, 1, 1e-2, 0.25), (2**14, 16, 1e-4, 1), (256, 512, 1e-3, 0.5)],
)
def test_flicker_has_its_averaged_and_aliased_spectrum(count, records, interval, duty):
    series = in_records(count, records, interval, duty * interval, flicker=3.0)
    frequency, density = signal.welch(series, 1 / interval, nperseg=4096)
    images = np.abs(frequency[3:-1, None] + np.arange(-30, 31) / interval)
    ratio = density[3:-1] / (3 / images * np.sinc(images * duty * interval) ** 2).sum(axis=1)
    assert ratio[:20].mean() == approx(1, abs=0.15)
    assert [ratio[20:200].mean(), ratio[200:].mean()] == approx([1, 1], abs=0.05)


def test_white_noise_falls_with_the_aperture():
    assert in_records(50_000, 1, 1e-3, 1e-4, white=4.0).var() == approx(4 / 2e-4, rel=0.03)


@pytest.mark.parametrize(("count", "records"), [(60_000, 1), (20, 3000)])
def test_a_trap_keeps_its_state_from_record_to_record(count, records):
    series = in_records(count, records, 1e-3, 1e-6, trap=Trap(np.array([-2.0]), 0.01, 0.03))
    assert np.percentile(series, [5, 95]) == approx([-0.5, 1.5])
    assert series.mean() == approx(0, abs=0.06)
    for lag in (1, 10):
        correlation = np.corrcoef(series[lag:], series[:-lag])[0, 1]
        assert correlation == approx(np.exp(-lag * 1e-3 / 0.0075), abs=0.003 * lag + 0.005)


@pytest.mark.parametrize("lifetimes", [0.5, 5, 500])
def test_a_long_aperture_averages_a_trap_away(lifetimes):
    series = in_records(20_000, 1, 1e6, lifetimes, trap=Trap(np.ones(1), 2.0, 2.0))
    expected = 0.25 * 2 * (lifetimes - 1 + np.exp(-lifetimes)) / lifetimes**2
    assert series.var() == approx(expected, rel=0.05)


def test_the_fe_diode_obeys_nyquist_at_0_v_and_schottky_when_read():
    model = load_preset("fe-diode-pad").build()
    cells = model.create(np.ones(1), np.random.default_rng(1))
    conductance = model.current(cells, Stimulus(1e-6)) / 1e-6
    thermal = 4 * 1.380649e-23 * 298.15 * conductance
    assert model.noise(cells, Stimulus(0.0)).white == approx(thermal, rel=0.02, abs=0)
    shot = 2 * 1.602177e-19 * model.current(cells, Stimulus(1.5))
    assert model.noise(cells, Stimulus(1.5)).white == approx(shot, rel=1e-3, abs=0)
