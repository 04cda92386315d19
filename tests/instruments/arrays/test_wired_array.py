import runpy
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from scipy.stats import ks_2samp

import labctl
from instruments.core.errors import Aborted
from instruments.safety.guarded_array import GuardedArray
from instruments.safety.guards import GuardedPulser
from labctl import Bias, PulseTrain, Refused, Spot, Status, Tile
from labctl.benches.serving import serve
from labctl.benches.toml_files import merged, parse_toml
from simulated_backends.circuit.sample import ShortCircuit
from simulated_backends.devices.base import Stimulus

EXAMPLES = Path(__file__).parents[3] / "examples"
ON_GROUND = {"other_rows": None, "other_columns": None}


def true_conductance(bench, rig):
    voltage = bench.profile.read.voltage
    return rig.circuit.model.current(rig.circuit.cells, Stimulus(voltage)) / voltage


@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
def test_reads_among_320_resistors_follow_ohms_law(analyser):
    with labctl.open_bench(f"sim:{analyser}-crossbar:resistor", 1) as bench:
        reading = bench.array.read([0, 21, 319])
    assert reading.conductance == pytest.approx(1e-4, rel=2e-3)
    assert not reading.status.any()


def test_floating_lines_carry_the_sneak_current_of_the_formula(resistors, rigged):
    bench, rig = rigged(resistors())
    with bench, bench.selecting(0):
        bench.smu.spot(Spot("top", 0.1, 1e-3))
        rig.emulators["matrix"].move({(1, 1), (2, 21)})
        current = bench.smu.spot(Spot("top", 0.1, 1e-3)).current["top"][0]
        with pytest.raises(ShortCircuit):
            rig.emulators["matrix"].on_change({(1, 1), (2, 1)})
    assert current == pytest.approx(1e-5 * (1 + 1 / (1 / 3 + 1 / 6 + 1 / 2)), rel=2e-3)


def test_the_pulse_budget_is_each_cells_own(crossbar):
    with labctl.open_bench(crossbar("fe-diode", profile="pulse_budget = 5"), 1) as bench:
        bench.array.pulse([0, 1, 2], 1.0, 1e-6, 4)
        with pytest.raises(Refused, match="6 pulses"):
            bench.array.pulse([3, 1], 1.0, 1e-6, 2)
        with pytest.raises(Refused, match="6 pulses"), bench.selecting(2):
            bench.pulser.fire(PulseTrain("top", 1.0, 1e-6, 2))
        assert bench.cost.pulses == 12


def test_each_further_cell_costs_four_relay_operations(resistors):
    with labctl.open_bench(resistors(), 1) as bench:
        with labctl.session(bench, "tour", {}) as session:
            bench.array.pulse_and_read(np.random.default_rng(0).permutation(12), 1.0, 1e-6)
        counted = bench.instruments["matrix"].relay_operations
    lines = 3 + 4  # each is closed at the start and opened at the end
    assert labctl.load(session.path).cost["relay_operations"] == counted == 2 * lines + 4 * 11


def test_relays_do_not_move_under_bias(resistors):
    with labctl.open_bench(resistors(), 1) as bench:
        with bench.selecting(0):
            bench.smu.bias(Bias("top", 0.5, 1e-3))
        with pytest.raises(Refused, match="only at 0 V"):
            bench.array.read(1)
        with pytest.raises(Refused, match="belongs to the array"):
            bench.matrix.connect({})


def test_a_neighbour_that_drifts_is_reported(crossbar, rigged):
    careless = crossbar("fe-diode", scheme="V/2", profile='disturb_limit = "3 V"', recheck_every=1)
    bench, rig = rigged(careless)
    with bench:
        bench.array.read([1, 11])
        bench.array.pulse(0, 3.5, 1e-6)
        assert not bench.array.drifted
        bench.array.pulse(0, 6.0, 100e-6)
        (drift,) = bench.array.drifted
    assert drift.cell == bench.cost.drifted_cells == 1
    assert drift.after == pytest.approx(true_conductance(bench, rig)[1], rel=0.05)
    assert drift.after > 10 * drift.before


@pytest.mark.parametrize("physical", [False, True])
def test_products_are_those_of_the_cells(crossbar, rigged, physical):
    bench, rig = rigged(crossbar("rram", physical_sums=physical))
    rig.circuit.cells["filament"] = np.random.default_rng(2).uniform(2e-5, 4e-4, 12)
    tile, inputs = Tile(0, 3, 2), np.array([[1, 0.5, 0], [2, 2, 2], [0, 0, 0]])
    cells = true_conductance(bench, rig).reshape(3, 4)
    with bench:
        assert bench.array.sums_physically(tile) == physical
        assert not bench.array.sums_physically(Tile(0, 2, 3))
        product = bench.array.multiply(tile, inputs)
        assert product == pytest.approx(inputs @ (cells[:, ::2] - cells[:, 1::2]), abs=1e-5)
        assert bench.cost.reads == 12  # three groups of rows, or three rows, at four columns
        bench.array.pulse(3, -1.3, 1e-6)
        bench.array.multiply(tile, inputs)
        assert bench.cost.reads == (24 if physical else 13)


def test_wired_and_simulated_arrays_agree_on_the_same_job(crossbar):
    def job(name, cells):
        with labctl.open_bench(name, 1) as bench:
            up = bench.array.pulse_and_read(range(cells), 3.5, 1e-6, 2).conductance
            return up, bench.array.pulse_and_read(range(cells), -3.5, 1e-6).conductance

    wired, bulk = job(crossbar("fe-diode", 5, 6), 30), job("sim:array:fe-diode", 3000)
    for on_wire, in_bulk in zip(wired, bulk, strict=True):
        assert ks_2samp(on_wire, in_bulk).pvalue > 0.01
        assert on_wire.mean() == pytest.approx(np.median(in_bulk), rel=0.12)


@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
def test_a_gate_pulse_reaches_one_transistor_of_27(rigged, analyser):
    bench, rig = rigged(f"sim:{analyser}-9x3:transistor")
    with bench:
        bench.array.pulse(13, 3.0, 0.09)
        bench.clock.sleep(30)
        reading = bench.array.read([12, 13, 16])
    assert np.flatnonzero(rig.circuit.cells["adsorbed"] > 1e-6).tolist() == [13]
    assert reading.conductance == pytest.approx(
        true_conductance(bench, rig)[[12, 13, 16]], rel=0.02
    )


@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
@pytest.mark.parametrize("stop", [0.9, 1.8])  # swept by the analyser, and point by point
def test_iv_of_one_cell_has_its_own_current(measure, resistors, analyser, stop):
    ramp = {"start": 0, "stop": stop, "points": 4, "shape": "single"}
    iv = measure("iv", resistors(analyser=analyser), cell="1,2", **ramp).streams["iv"]
    assert iv["current"] == pytest.approx(iv["voltage"] / 1e4, rel=5e-3, abs=1e-9)
    assert not iv["status"].any()


def test_the_columns_compliance_is_reported_as_the_cells(crossbar, rigged):
    bench, rig = rigged(crossbar("rram"))
    rig.circuit.cells["filament"][0] = 5e-4
    with bench, bench.selecting(0):
        reading = bench.smu.spot(Spot("top", 0.2, 3e-5))
    assert reading.status[0] == Status.COMPLIANCE
    assert reading.current["top"][0] == pytest.approx(3e-5, rel=0.01)


def test_forming_forms_the_chosen_cell_alone(crossbar, rigged, watch):
    while_all_are_pristine = 'disturb_limit = "1 V"\ndc_disturb_limit = "1 V"'
    bench, rig = rigged(crossbar("rram-pristine", 2, 2, profile=while_all_are_pristine))
    peaks, _ = watch(rig)
    with bench:
        run = labctl.run("forming", bench, cell=(1, 0), stop=-1.95, points=6, delay=10)
    assert run.summary["outcome"] == "formed"
    assert np.flatnonzero(true_conductance(bench, rig) > 1e-6).tolist() == [2]
    assert np.delete(peaks, 2).max() <= 1.95 / 2 * 1.001


@pytest.mark.parametrize(
    ("bench", "cell", "message"),
    [
        ("sim:b1500-crossbar:resistor", None, "Choose a cell"),
        ("sim:b1500-crossbar:resistor", 320, "from 0 to 319"),
        ("sim:b1500-crossbar:resistor", "0,20", "among 16 × 20"),
        ("sim:b1500-crossbar:resistor", "-1", "not a number or row,column"),
        ("sim:b1500:resistor", 0, "no array behind a matrix"),
    ],
)
def test_a_measurement_needs_a_cell_that_exists(measure, bench, cell, message):
    with pytest.raises(Refused, match=message):
        measure("iv", bench, cell=cell)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rows": 20, "columns": 30}, "20 × 30 array has 50 lines.* has 48 outputs"),
        ({"rows": 21}, "output 21 is wired to more than one line"),
        ({"terminals": ON_GROUND}, "needs a terminal 'other_columns'"),
        ({"ground": 1}, "both grounded and wired"),
        ({"ground": 15}, "no input 15"),
        ({"gates": [40]}, "each of the 12 transistors"),
    ],
)
def test_impossible_wiring_is_refused(resistors, settings, message):
    with pytest.raises(Refused, match=message):
        labctl.open_bench(resistors(**settings))


@pytest.mark.parametrize("name", ["b1500-crossbar:fe-diode", "k4200-9x3:transistor"])
def test_a_served_array_is_pulsed_and_read(name):
    with (
        serve(f"sim:{name}", seed=1) as served,
        labctl.open_bench(served.write_bench("served.toml")) as bench,
    ):
        before, pulse = bench.array.read([6, 7]).conductance, bench.profile.set
        bench.array.pulse(6, pulse.amplitude, pulse.width)
        gain = bench.array.read([6, 7]).conductance / before
    assert gain[0] > 5
    assert gain[1] == pytest.approx(1, abs=0.5)


def test_the_example_learns_within_the_disturb_limit(monkeypatch, rigged, watch):
    table = parse_toml((EXAMPLES / "benches/selectorless-array.toml").read_text("utf-8"), "")
    smaller = {"simulated": True, "array": {"rows": [1, 2], "columns": [13, 14, 15, 16]}}
    Path("small.toml").write_text(tomli_w.dumps(merged(table, smaller)), "utf-8")
    main = runpy.run_path(str(EXAMPLES / "train_crossbar.py"))["main"]
    bench, rig = rigged("small.toml")
    monkeypatch.setattr(labctl, "open_bench", lambda *_: bench)
    unselected, fire = [], GuardedPulser.fire
    peaks, _ = watch(rig)

    def watched(pulser, request):
        peaks[:] = 0
        fire(pulser, request)
        unselected.append(np.sort(peaks)[-2])

    monkeypatch.setattr(GuardedPulser, "fire", watched)
    run = main("small.toml", steps=6, tests=40)
    assert 0.4 < max(unselected) <= 0.65
    assert run.summary["products"] == ["summed physically"]
    assert run.summary["test_accuracy"] >= 0.85


@pytest.mark.parametrize("mid_burst", [False, True])
def test_resuming_pulses_no_cell_twice(resistors, monkeypatch, mid_burst):
    pulsed, pulse = [], GuardedArray.pulse_and_read

    def stopping_once(array, cells, *rest):
        stopping = cells[0] == 2 and not Path("second.h5").exists()
        if mid_burst or not stopping:
            reading = pulse(array, cells, *rest)
            pulsed.extend(cells)
        if stopping:
            raise Aborted("Stopped.")
        return reading

    monkeypatch.setattr(GuardedArray, "pulse_and_read", stopping_once)
    with serve(resistors(rows=1), seed=1) as served:  # like a real sample, it cannot be put back
        stopped = labctl.run("pulse-cells", served.write_bench("served.toml"))
        resumed = labctl.resume(stopped.path, out="second.h5")
    assert pulsed == resumed.streams["cells"]["cell"].tolist() == [0, 1, 2, 3]
    assert resumed.summary.get("interrupted_cell_numbers") == ([2] if mid_burst else None)


def test_the_doctor_measures_a_resistor_in_an_array(resistors, cli):
    words = ("doctor", "--bench", resistors(), "--resistor", "10k")
    assert "ok    resistor: measured" in cli(*words).out
    assert cli(*words, "--cell", "2,3").code == 0
    assert "among 3 × 4" in cli(*words, "--cell", "3,0").err
