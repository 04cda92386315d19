"""Each conduction law, on data made from its formula."""

import numpy as np
import pytest

from labctl import Refused, analyse

KT = 8.617333e-5 * 298.15


def noise(count, size):
    return np.random.default_rng(5).normal(0, size, count)


def lowering(volts, image):
    """Of a barrier in 8 nm of a dielectric whose optical permittivity is 4."""
    return np.sqrt(1.602177e-19 * volts / 8e-9 / (image * np.pi * 8.854188e-12 * 4))


LAWS = {
    "tat": lambda v: 1e-6 * np.exp(-7 / v),
    "schottky": lambda v: 1e-15 * np.exp(lowering(v, 4) / KT),
    "poole_frenkel": lambda v: 1e-18 * v * np.exp(lowering(v, 1) / KT),
    "sclc": lambda v: 1e-6 * v**2,
    "ohmic": lambda v: v / 1e4,
}
VOLTS = np.linspace(0.02, 2, 100)


@pytest.mark.parametrize("name", LAWS)
def test_conduction_names_the_law_and_recovers_its_constant(run_of, name):
    run = run_of(voltage=VOLTS, current=LAWS[name](VOLTS) * (1 + noise(100, 0.003)))
    result = analyse(run, "conduction", low="0.3 V", thickness="8 nm", temperature=25)
    assert result["mechanism"] == name
    key, true = {"tat": ("slope", -7), "sclc": ("slope", 2), "ohmic": ("slope", 1)}.get(
        name, ("optical_permittivity", 4)
    )
    assert result[name][key] == pytest.approx(true, abs=4 * result[name][f"{key}_error"])
    assert result[name][f"{key}_error"] < 0.01 * abs(true)


def test_conduction_takes_the_chosen_branch_and_leaves_out_compliance(run_of):
    back = np.minimum(LAWS["sclc"](VOLTS[::-1]), 3e-6)
    status = np.r_[np.zeros(100), back == 3e-6].astype(np.uint8)
    run = run_of(
        voltage=-np.r_[VOLTS, VOLTS[::-1]], current=-np.r_[LAWS["tat"](VOLTS), back], status=status
    )
    result = analyse(run, "conduction", polarity="negative", branch="back")
    assert result["sclc"]["slope"] == pytest.approx(2)
    assert analyse(run, "conduction", polarity="negative")["mechanism"] == "tat"
    with pytest.raises(Refused, match="no positive"):
        analyse(run, "conduction")
    with pytest.raises(Refused, match="Widen the window"):
        analyse(run, "conduction", polarity="negative", low=1.99)


def test_no_mechanism_fits_noise(run_of):
    run = run_of(voltage=VOLTS, current=1e-12 * (1 + noise(100, 0.2)))
    assert analyse(run, "conduction")["mechanism"] == "none fits"


def test_a_fit_that_needs_an_impossible_permittivity_is_rejected(run_of):
    current = 1e-9 * VOLTS * np.exp(lowering(VOLTS, 1) / KT / np.sqrt(2070 / 4))
    run = run_of(voltage=VOLTS, current=current * (1 + noise(100, 0.003)))
    result = analyse(run, "conduction", thickness="8 nm", temperature=25)
    assert "poole_frenkel" not in result["mechanism"]
    assert "permittivity of 2," in result["poole_frenkel"]["rejected"]
    assert result["ranking"][0] != "poole_frenkel"


@pytest.mark.parametrize("name", LAWS)
def test_noise_may_add_rivals_but_never_removes_the_true_law(run_of, effort, name):
    for seed in range(2 * effort):
        current = LAWS[name](VOLTS) * np.random.default_rng(seed).normal(1, 0.05, 100)
        run = run_of(voltage=VOLTS, current=current)
        assert name in analyse(run, "conduction", thickness="8 nm", temperature=25)["mechanism"]


def test_the_window_ends_before_the_cell_sets(run_of):
    current = np.where(VOLTS < 1.5, LAWS["sclc"](VOLTS), 1e-3)
    result = analyse(run_of(voltage=VOLTS, current=current), "conduction")
    assert (result["mechanism"], result["window_V"][1]) == ("sclc", pytest.approx(1.48))
