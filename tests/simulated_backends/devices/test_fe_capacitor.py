import numpy as np
import pytest

from labctl.benches.presets import load_preset
from simulated_backends.devices.base import Stimulus
from simulated_backends.devices.fe_capacitor import FeCapacitor

FILM = load_preset("fe-capacitor").build()


def film(**changes):
    return FeCapacitor(**FILM.model_dump() | {"range_spread": 0} | changes)


def poled_down(model):
    return model.create(np.zeros(1), np.random.default_rng(0))


def after(model, cells, volts, seconds, kelvin=298.15):
    return cells | model.advance(cells, Stimulus(volts, 0.0, kelvin), seconds)


def remanent(model, cells):
    return model.charge(cells, Stimulus(0.0, 0.0, 298.15))[0] / model.area


def test_equal_grains_follow_the_avrami_and_merz_laws_in_steps_of_any_length():
    model = film(grain_spread=0, imprint_voltage=0)
    tau = 446e-9 * np.exp((model.median_activation / 1.2) ** 4.24)
    cells = whole = poled_down(model)
    for _ in range(7):
        cells = after(model, cells, 1.2, 0.1 * tau)
    expected = 1 - np.exp(-(0.7**1.92))
    assert cells["up"] == pytest.approx(expected, rel=1e-5)
    assert after(model, whole, 1.2, 0.7 * tau)["up"] == pytest.approx(expected, rel=1e-5)


def test_a_steady_ramp_crosses_no_polarisation_at_the_coercive_voltage():
    model, volts = film(coercive_voltage=0.8), np.arange(0.001, 1, 0.002)
    cells, charges = poled_down(model), []
    for each in volts:
        cells = after(model, cells, each, 0.002 / 1e4)
        charges.append(model.charge(cells, Stimulus(each, 0.0, 298.15))[0])
    assert np.interp(0, charges, volts) == pytest.approx(0.8, abs=0.002)


@pytest.mark.parametrize(("cycles", "share"), [(0, 0.7), (100, 0.85), (1e8, 0.5)])
def test_a_pristine_film_wakes_up_and_then_fatigues(cycles, share):
    model = film(woken=False)
    cells = poled_down(model) | {"cycles": np.full(1, cycles)}
    assert remanent(model, cells) == pytest.approx(-0.224 * share, rel=1e-3)


def test_resting_in_one_state_makes_it_harder_to_leave_and_more_so_when_hot():
    def switched_after_a_day(kelvin):
        rested = after(FILM, poled_down(FILM), 0.0, 86400, kelvin)
        return after(FILM, rested, 1.2, 1e-5)["up"][0]

    fresh = after(FILM, poled_down(FILM), 1.2, 1e-5)["up"][0]
    assert fresh > 1.3 * switched_after_a_day(298.15) > 1.7 * switched_after_a_day(358.15)


def test_a_coercive_voltage_that_no_film_can_have_is_refused():
    with pytest.raises(ValueError, match="coercive_voltage"):
        film(permittivity=3000)


@pytest.mark.parametrize("woken", [True, False])
@pytest.mark.parametrize("seconds", [1e-8, 1e-3, 1e6])
def test_grains_that_are_skipped_would_not_have_turned(monkeypatch, woken, seconds):
    model, rng = film(woken=woken), np.random.default_rng(0)
    cases = [
        (model.create(np.full(1, level), rng), volts)
        for level in (0.0, 0.5, 1.0)
        for volts in np.linspace(-2, 2, 41)
    ]
    quick = [after(model, *case, seconds)["up"] for case in cases]
    assert any(up is cells["up"] for up, (cells, _) in zip(quick, cases, strict=True))
    monkeypatch.setattr(FeCapacitor, "_can_turn", lambda *_: True)
    exact = [after(model, *case, seconds)["up"] for case in cases]
    assert np.array(quick) == pytest.approx(np.array(exact), abs=1e-11)
