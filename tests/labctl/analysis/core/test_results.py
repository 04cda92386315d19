"""A Result, its stored keys, and the way back."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import Conclusion, Missing, Result, Value
from labctl.analysis.core.results import SHARE, Method, Part
from labctl.analysis.reliability.endurance import Fate, cell_is_dead
from labctl.analysis.reliability.retention import StateLoss
from labctl.analysis.wording import result_rows

STORED = {
    "endurance": "failed, stuck on",
    "endurance_cycles": 1200,
    "endurance_error_cycles": 100,
    "polarisation_uC_per_cm2": 18.0,
    "polarisation_error_uC_per_cm2": None,
    "white_A2_per_Hz": [1e-24, None],
    "white_error_A2_per_Hz": [1e-26, None],
    "yield": 0.5,
    "calibration_error": 0.02,
    "shifted_error_share": 0.25,
    "fit": {"slope_per_V": 2.0, "slope_error_per_V": 0.5},
    "resistance": "not ohmic",
    "endurance_method": "counted",
}
TYPED = Result(
    Conclusion("endurance", Fate.STUCK_ON),
    Value("endurance", 1200, "cycles", 100, count=12),
    Value("polarisation", np.float64(18), "µC/cm²", np.nan),
    Value("white", [1e-24, np.nan], "A²/Hz", [1e-26, None]),
    Value("yield", 0.5, SHARE),
    Value("calibration_error", 0.02),
    Value("shifted_error", 0.25, SHARE),
    Part("fit", Result(Value("slope", 2.0, "1/V", 0.5))),
    Missing("resistance", "not ohmic"),
    Method("endurance_method", "counted"),
)


def test_a_result_is_stored_under_flat_keys_that_end_in_their_units():
    assert list(TYPED.summary().items()) == list(STORED.items())


def test_a_stored_summary_gives_back_units_errors_and_verdicts():
    again = Result.from_summary(STORED)
    assert again.summary() == STORED
    assert [(e.name, e.unit) for e in again.flat() if isinstance(e, Value)] == [
        (e.name, e.unit) for e in TYPED.flat() if isinstance(e, Value)
    ]
    assert (again["endurance_cycles"].error, again["calibration_error"].error) == (100, None)
    assert again.verdict("endurance", Fate) is TYPED.verdict("endurance", Fate) is Fate.STUCK_ON
    assert again.verdict("resistance", Fate) is again.verdict("absent", Fate) is None
    drifted = Result.from_summary({"retention": "falls by 2.5 % within the run"})
    assert drifted.verdict("retention", StateLoss) is StateLoss.FALLS


def test_no_summary_loses_anything_on_the_way():
    rng = np.random.default_rng(0)
    words = ["a", "error", "V", "per", "s", "share", "yield", "uC", "cm2", "cycles", "", "method"]
    contents = [1.5, 2, None, True, "text", [1, None], [], ["x", 1], {"b_V": 1}, {}]
    for _ in range(500):
        keys = ["_".join(rng.choice(words, rng.integers(1, 5))) for _ in range(30)]
        summary = {key: contents[rng.integers(len(contents))] for key in keys}
        assert Result.from_summary(summary).summary() == summary


def test_an_error_is_given_to_two_figures_and_a_truth_in_words():
    rows = dict(result_rows(Result(Value("off", 63251.0, "ohm", error=9572.0))))
    assert rows["off"] == "63.25 kΩ ± 9.6 kΩ"
    assert result_rows({"extrapolated": True}) == [("extrapolated", "yes")]


def test_fresh_and_stored_results_read_alike():
    rows = dict(result_rows(STORED))
    assert rows == dict(result_rows(TYPED))
    assert rows["endurance cycles"] == "1,200 ± 100"
    assert (rows["polarisation"], rows["fit: slope"]) == ("18 µC/cm²", "2 /V ± 0.5 /V")
    assert (rows["white"], rows["yield"]) == ("1e-24 A²/Hz, none", "50 %")


@pytest.mark.parametrize(
    ("summary", "dead"),
    [
        ({"endurance": "failed, stuck on"}, True),
        ({"endurance": "failed, stuck off"}, True),
        ({"outcome": "did not form"}, True),
        ({"endurance": "survived"}, False),
        ({"outcome": "formed"}, False),
        ({"outcome": ["relaxed", "did not switch"]}, False),
        ({}, False),
    ],
)
def test_the_summaries_of_the_first_release_say_which_cells_are_dead(summary, dead):
    assert cell_is_dead(summary) is dead


def test_a_value_says_how_many_cycles_it_rests_on(run_of):
    ramp = np.r_[np.linspace(0, 2, 101), np.linspace(2, 0, 101)]
    current = ramp / np.where(np.arange(202) < 50, 1e5, 1e3)
    result = labctl.result_of(
        run_of(voltage=np.tile(ramp, 3), current=np.tile(current, 3)), "switching"
    )
    assert result["set_voltage_V"] == Value("set_voltage", 1.0, "V", pytest.approx(0.02), count=3)


PLUG_IN = """
import labctl

@labctl.register_analysis("resistance")
def before_the_built_in_one(run):
    return {"mine_V": 1.0, "mine_error_V": 0.5, 3: (float("nan"),)}

@labctl.register_table("power")
def power(run):
    iv = labctl.table_with(run, "voltage", "current").unflagged()
    return labctl.Table(voltage=(iv["voltage"], "V"), power=(iv["voltage"] * iv["current"], "W"))

@labctl.register_analysis("peak-power")
def peak_power(run):
    table = power(run)
    return labctl.Result(labctl.Value("peak", table["power"].max(), "W", count=table.rows))

class Heating(labctl.Procedure):
    name, roles, analyses = "heating", ("smu",), ("peak-power", "resistance")
    plots = (labctl.Plot("Power", "power", "voltage", ("power",)),)

    def declare_streams(self):
        return {"iv": {"voltage": labctl.Column("V"), "current": labctl.Column("A")}}

    def plan(self):
        return ()

    def acquire(self):
        self.record("iv", voltage=[0.0, 2.0], current=[0.0, 3.0])

run = labctl.run("heating", "sim:b1500:resistor", progress=False)
expected = {"peak_W": 6.0, "mine_V": 1.0, "mine_error_V": 0.5, "3": [None]}
assert run.summary.items() >= expected.items(), run.summary
assert labctl.result_of(run, "resistance")["mine_V"].error == 0.5
labctl.write_figures([run], "figures")
"""


def test_one_file_adds_a_procedure_with_its_analysis_and_figure_and_wins_over_a_built_in_one():
    subprocess.run([sys.executable, "-c", PLUG_IN], check=True)
    (source,) = Path("figures").glob("*power.csv")
    assert source.read_text(encoding="utf-8-sig").split()[-1].startswith("2,6")
