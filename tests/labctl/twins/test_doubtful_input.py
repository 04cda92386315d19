"""A twin repeats what the analyses find wrong with its data."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

import labctl

pytestmark = pytest.mark.usefixtures("undrawn")


def fitted(cli, model, header, *columns):
    np.savetxt("data.csv", np.column_stack(columns), delimiter=",", header=header, comments="")
    assert cli("import", "data.csv", "--out", "data.h5").code == 0
    result = labctl.fit(model, ["data.h5"], "twin.toml", time_limit=0.01)
    basis = tomllib.loads(Path("twin.toml").read_text(encoding="utf-8"))["basis"]
    assert ("DOUBTFUL INPUT" in basis) == bool(result["doubts"])
    return " ".join(result["doubts"])


VOLTS = np.interp(np.arange(81), [0, 20, 60, 80], [0, 1, -1, 0])
PULSES = np.arange(1, 41)


def test_a_switching_model_fitted_to_a_resistor_says_so(cli):
    assert "did not switch" in fitted(cli, "rram", "V,I", VOLTS, VOLTS / 1e4)


def test_a_resistor_fitted_to_one_has_no_doubts(cli):
    assert not fitted(cli, "resistor", "V,I", VOLTS, VOLTS / 1e4)


def test_pulses_that_switch_in_one_step_are_doubted(cli):
    rise = 1e-5 + 4e-5 * -np.expm1(-PULSES / 10)
    conductance = np.r_[1e-5, rise, np.full(40, 1e-5)] + np.random.default_rng(0).normal(
        0, 1e-7, 81
    )
    amplitude = np.r_[0, np.ones(40), -np.ones(40)]
    doubts = fitted(cli, "pulse-response", "amplitude (V),conductance (S)", amplitude, conductance)
    assert doubts.startswith("data.h5: depression")
