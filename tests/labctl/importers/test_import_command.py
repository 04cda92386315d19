"""`labctl import`, and analyses and figures of what it makes."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import labctl
from labctl.analysis.figures import figure_of
from labctl.benches.bench_file import read_bench
from labctl.plotting.printing import draw


def as_csv(names, *values):
    rows = (",".join(map(str, row)) for row in zip(*values, strict=True))
    return "\n".join([names, *rows]) + "\n"


def saturating(start, end, nu):
    x = np.linspace(0, 1, 41)
    return start + (end - start) * (1 - np.exp(-nu * x)) / (1 - np.exp(-nu))


def test_a_bad_file_does_not_stop_a_folder_and_nothing_is_overwritten(cli):
    Path("lab/day2").mkdir(parents=True)
    for name, text in (("a.csv", "V,I\n0,0\n"), ("b.CSV", "V,I\n0,0\n1,x\n"), ("day2/a.txt", "1")):
        Path("lab", name).write_text(text)
    outcome = cli("import", "lab", "--out", "out", "--json")
    assert outcome.code == 1 and "b.CSV: line 3" in outcome.err
    assert [Path(run["file"]) for run in outcome.json["runs"]] == [
        Path("out/a.h5"),
        Path("out/day2/a.h5"),
    ]
    before = Path("out/a.h5").read_bytes()
    assert cli("import", "lab/a.csv", "--out", "out/a.h5").code == 2
    assert cli("import", "lab/a.csv", "--out", "out").out.startswith(str(Path("out/a-2.h5")))
    assert Path("out/a.h5").read_bytes() == before


def test_one_file_for_each_cycle_makes_one_run(cli, loop):
    Path("cell").mkdir()
    for number, set_at in ((1, 0.9), (2, 1.0), (10, 1.1)):
        Path(f"cell/{number}.csv").write_text(as_csv("V,I", *np.hstack(loop(set_at))))
    assert cli("import", "cell", "sample=W3", "--out", "cell.h5").code == 0
    result = cli("analyze", "cell.h5", "cycle-statistics", "--json").json["summary"]
    assert result["set_voltage"]["each_cycle_V"] == [0.9, 1.0, 1.1]
    assert cli("show", "cell.h5", "--json").json["sample"] == "W3"
    with h5py.File("cell.h5") as file:
        assert file["streams/10/I"].attrs["units"] == "A" and not file.attrs["simulated"]
        assert file["streams/10"].attrs["signal"] == "I"
    assert cli("recover", "cell.h5", "--out", "copy.h5").code == 0


def test_ambiguous_columns_are_kept_and_the_analysis_says_what_to_pass(cli, imported):
    run = imported("V,I1,I2\n1,0.1,0.001\n2,0.2,0.002\n")
    outcome = cli("analyze", run.path, "resistance")
    assert outcome.code == 2 and "current=COLUMN. Its columns are: V, I1, I2" in outcome.err
    for choice, ohms in (("I1", 10), ("i2", 1e3), ("3", 1e3), ("I1 (uA)", 1e7)):
        result = cli("analyze", run.path, "resistance", f"current={choice}", "--json").json
        assert result["summary"]["resistance_ohm"] == pytest.approx(ohms)
    assert "no column 'I3'" in cli("analyze", run.path, "resistance", "current=I3").err


@pytest.mark.parametrize(
    "name", ["I (A/cm2)", "Current A/cm2", "Current x 1e6", "Current*1000", "ln Current"]
)
def test_a_column_in_other_units_is_not_taken_for_a_current(imported, name):
    run = imported(f"V,{name}\n1,0.1\n2,0.2\n")
    with pytest.raises(labctl.Refused, match=r"not clear which|density, and no area"):
        labctl.analyse(run, "resistance")


UP, DOWN = saturating(1e-6, 5e-6, 1.5), saturating(5e-6, 1e-6, 3)
BOTH, PULSES = np.r_[UP, DOWN[1:]], np.tile(np.arange(41), 2)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (as_csv("", UP, DOWN), {}),
        (as_csv("pulse,Gset,Greset", PULSES, np.tile(UP, 2), np.tile(DOWN[::-1], 2)), {}),
        (as_csv("a,b,c", UP, DOWN, UP), {"potentiation": "a", "depression": "b"}),
        (as_csv("G (uS)", 1e6 * np.r_[UP, DOWN[1:], UP[1:], DOWN[1:]]), {}),
        (as_csv("pulse,amplitude,G", np.r_[0:41, 1:41], [0] + [1] * 40 + [-1] * 40, BOTH), {}),
        (as_csv("R", 1 / BOTH), {}),
        (as_csv("I", -0.2 * BOTH), {"voltage": "200mV"}),
    ],
    ids=["unnamed", "backwards", "named", "one column", "recounted", "resistance", "current"],
)
def test_pulse_responses(imported, text, options):
    result = labctl.analyse(labctl.choose(imported(text), **options), "nonlinearity")
    assert result["potentiation_nonlinearity"] == pytest.approx(1.5, abs=1e-3)
    assert result["depression_nonlinearity"] == pytest.approx(3, abs=1e-3)


def test_endurance_from_two_resistances(imported):
    off = np.where(np.arange(1, 21) <= 12, 100.0, 1.0)
    run = imported(as_csv("Cycle,R_LRS (kOhm),R_HRS (kOhm)", range(1, 21), [1.0] * 20, off))
    result = labctl.analyse(run, "endurance")
    assert result["endurance_cycles"] == 12
    assert result["on_conductance_S"] == pytest.approx(1e-3)


@pytest.mark.parametrize(
    ("text", "x", "y"),
    [
        ("V,I (mA)\n0,1\n1,2\n", [0, 1], [1e-3, 2e-3]),
        ("Vg,Id\n0,0.1\n1,0.2\n", [0, 1], [0.1, 0.2]),
        ("t (ms),I (nA)\n0,1\n2,2\n", [0, 2e-3], [1e-9, 2e-9]),
        ("a,Time,status\n5,0,ok\n6,1,ok\n", [0, 1], [5, 6]),
        ("7\n8\n9\n", [1, 2, 3], [7, 8, 9]),
    ],
)
def test_the_first_plot_shows_the_data(imported, text, x, y):
    run = imported(text)
    line = draw(figure_of(run, run.plots[0])).axes[0].lines[0]
    assert (list(line.get_xdata()), list(line.get_ydata())) == (x, y)


def test_a_bench_file_typed_as_on_the_front_panel():
    Path("bench.toml").write_text(
        'simulated = true\n[analyser]\nmodel\xa0= "B1500"\naddress = "GPIB0::17::INSTR"\n'
        '[terminals]\ntop = { smu = 3 }\nbottom = "ground"\n[simulation]\ndevice = "resistor"\n',
        "utf-8",
    )
    assert read_bench("bench.toml").file.analyser.model == "b1500"
