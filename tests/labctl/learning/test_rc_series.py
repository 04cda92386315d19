from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.analysis.figures import figure_of
from labctl.learning.reservoir.series import read_series, standard_series
from labctl.plotting.printing import draw

RESERVOIR = "sim:array-reservoir:cbram-fast"
WAVE = np.sin(np.arange(200) / 3).round(4)


def test_cells_driven_together_answer_as_one_driven_alone_does():
    with labctl.open_bench(RESERVOIR, seed=1) as bench:
        cells, array = np.arange(200), bench.array
        together = array.drive(cells, 0.1, 50e-9).conductance
        assert bench.clock.now() == pytest.approx(200e-9)
        alone = [array.pulse_and_read([200 + cell], 0.1, 50e-9).conductance[0] for cell in cells]
        assert np.median(together) == pytest.approx(np.median(alone), rel=0.1)
        with pytest.raises(labctl.Refused, match="limits"):
            array.drive(cells, 3, 50e-9)


@pytest.mark.slow
def test_memory_halves_the_error_and_cells_that_forget_do_not(measure):
    run = measure("rc", series="Henon", samples=400)
    found, test = run.summary, run.streams["forecast"]
    assert found["test_nrmse"] < min(found["no_reservoir_nrmse"], found["linear_nrmse"]) / 2
    assert found["software_nrmse"] < 1e-3
    missed = test["predicted"] - test["target"]
    assert found["test_nrmse"] == pytest.approx(np.sqrt(np.mean(missed**2)) / test["target"].std())
    assert all(draw(figure_of(run, plot)).axes for plot in run.plots)

    np.savetxt("henon.csv", standard_series("henon", 201, 1).inputs)
    rested = measure("rc", series="henon.csv", rest="1 ms", cells=30).summary
    assert rested["test_nrmse"] > 0.8 * rested["no_reservoir_nrmse"]


@pytest.mark.parametrize(
    ("heading", "row"), [("", "{1}"), ("time (s),load\n", "{0},{1}"), ("n;load\r\n", "{0};{2}\r")]
)
def test_a_file_as_users_save_it_gives_its_one_signal(heading, row):
    rows = (row.format(n, x, str(x).replace(".", ",")) for n, x in enumerate(WAVE))
    Path("series.csv").write_bytes((heading + "\n".join(rows) + "\n").encode())
    inputs, targets = read_series(Path("series.csv"), None, None, 2)
    assert (inputs.tolist(), targets.tolist()) == (WAVE[:-2].tolist(), WAVE[2:].tolist())


def test_a_column_is_named_without_its_unit():
    np.savetxt("two.csv", np.c_[-WAVE, WAVE], delimiter=",", header="Valve,Load (kW)", comments="")
    assert read_series(Path("two.csv"), "load", None, 1).inputs.tolist() == WAVE[:-1].tolist()


@pytest.mark.parametrize(
    ("bench", "values", "cause"),
    [
        (None, {"series": "none.csv"}, "no series"),
        (None, {"series": "two.csv"}, "Give column=NAME"),
        (None, {"series": "two.csv", "column": "gappy"}, "value 8 of gappy is missing"),
        (None, {"series": "two.csv", "column": "wave", "horizon": 0}, "input itself"),
        (None, {"series": "two.csv", "column": "wave", "target": "flat"}, "stays the same"),
        (None, {"series": "two.csv", "column": "wave", "horizon": 500}, "has 0 steps"),
        (None, {"series": "henon", "bits": 2}, "bits has no effect"),
        (None, {"series": "henon", "horizon": 2}, "horizon has no effect"),
        (None, {"rest": 1}, "rest has no effect"),
        ("sim:k4200:cbram-fast", {"series": "henon"}, "own source"),
        ("sim:array-crossbar:cbram-fast", {"series": "henon"}, "own source"),
    ],
)
def test_refusals(measure, bench, values, cause):
    table = np.c_[WAVE, np.where(np.arange(200) == 7, np.nan, WAVE), 0 * WAVE]
    np.savetxt("two.csv", table, delimiter=",", header="wave,gappy,flat", comments="")
    with pytest.raises(labctl.Refused, match=cause):
        measure("rc", bench, **values)
    assert not list(Path().rglob("*.h5"))
