"""What the cells of a wired array truly get, taken from the simulated circuit."""

import re

import numpy as np
import pytest

import labctl
from instruments.core.requests import ArrayPulses
from instruments.core.units import parse_quantity
from labctl import Bias, Refused, Spot, Status

ON_GROUND = {"other_rows": None, "other_columns": None}
COLUMN_ON_SMU = {"bottom": {"smu": 4, "input": 2}}
UNBUFFERED = {
    "other_rows": {"smu": 5, "pulser": 201, "selector": 2, "input": 3},
    "other_columns": {"smu": 6, "pulser": 202, "selector": 3, "input": 4},
}


def freeze(rig, filament):
    rig.circuit.cells |= {"filament": np.ravel(filament), "stuck": np.ones(np.size(filament))}


def allowed_by(refusal):
    return parse_quantity(re.search(r"Stay within (\S+ m?V)", str(refusal.value))[1], "V")


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({}, 1 / 3),
        ({"analyser": "k4200"}, 1 / 3),
        ({"terminals": {"other_rows": None}}, 1 / 3),
        ({"terminals": COLUMN_ON_SMU | {"other_columns": {"smu": 6, "input": 4}}}, 1 / 3),
        ({"terminals": COLUMN_ON_SMU}, 1 / 3),
        ({"scheme": "V/2", "terminals": ON_GROUND}, 1 / 2),
        ({"scheme": "V/2", "terminals": ON_GROUND | COLUMN_ON_SMU}, 1 / 2),
    ],
)
def test_only_the_selected_cell_ever_gets_more_than_its_share(
    crossbar, rigged, settings, share, watch
):
    bench, rig = rigged(crossbar("fe-diode", **settings))
    peaks, _ = watch(rig)
    with bench:
        bench.array.pulse(5, 3.5, 1e-6, 3)
        assert peaks[5] == pytest.approx(3.5, rel=1e-3)
        assert bench.cost.pulses == 3
        assert peaks[[1, 4, 6, 7, 9]] == pytest.approx(3.5 * share, rel=2e-3)
        assert np.delete(peaks, 5).max() < 3.5 * share * 1.002
        with bench.selecting(5):
            bench.smu.spot(Spot("top", -3.5, 1e-6))
    assert np.delete(peaks, 5).max() == pytest.approx(3.5 / 2, rel=2e-3)


def test_a_disturbing_pulse_is_refused_before_anything_is_sent(crossbar):
    with labctl.open_bench(crossbar("rram", scheme="V/2"), 1) as bench:
        sent = bench.cost.bus_messages
        with pytest.raises(Refused, match=r"925 mV on the half-selected ones .* 650 mV"):
            bench.check([ArrayPulses("top", 1.85, 1e-6)])
        with pytest.raises(Refused, match="disturb limit"):
            bench.array.pulse([0, 1], [-1.3, 1.85], 1e-6)
        with pytest.raises(Refused, match="outside the device's limits"):
            bench.array.pulse(0, 2.1, 1e-6)
        with pytest.raises(Refused, match="disturb limit"):
            labctl.run("iv", bench, cell=0)
        with pytest.raises(Refused, match="every cell of the selected row"), bench.selecting(0):
            bench.smu.bias(Bias("top", 1.0, 1e-3))
        assert bench.cost.bus_messages == sent
    unstated = crossbar("resistor")
    with labctl.open_bench(unstated) as bench, pytest.raises(Refused, match="State the most"):
        bench.array.pulse(0, 0.1, 1e-6)


def test_the_bound_on_loaded_lines_is_close_for_an_array_of_resistors(rigged, resistors, watch):
    bench, rig = rigged(resistors(rows=12, columns=12, terminals=UNBUFFERED))
    peaks, _ = watch(rig)
    with bench:
        with pytest.raises(Refused, match="amplifiers of at most 5 Ω") as refusal:
            bench.array.pulse(0, 2.8, 1e-6)
        assert not peaks.any()
        bench.array.pulse(0, allowed_by(refusal), 1e-6)
    assert 0.85 < peaks[1:].max() <= 1


@pytest.mark.parametrize(
    "settings",
    [
        {"terminals": UNBUFFERED},
        {"terminals": UNBUFFERED | {"other_rows": None}},
        {"pulses": {"series_resistor": "10 kohm"}},
    ],
)
def test_no_state_of_the_array_takes_an_allowed_pulse_over_the_limit(
    rigged, crossbar, settings, watch
):
    bench, rig = rigged(crossbar("rram", 12, 12, **settings))
    peaks, _ = watch(rig)
    row, column = np.indices((12, 12)) == 0
    with bench:
        with pytest.raises(Refused, match="pull the lines off their levels") as refusal:
            bench.array.pulse(0, 1.85, 1e-6)
        for on in (row | ~row, row ^ column, ~row & ~column, row & column, row == column):
            freeze(rig, np.where(on, 1e-3, 1e-9))
            bench.array.pulse(0, allowed_by(refusal), 1e-6)
    assert 0.5 < peaks[1:].max() <= 0.65


@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
def test_the_built_in_crossbars_reset_a_cell_among_319_that_are_on(rigged, analyser, watch):
    bench, rig = rigged(f"sim:{analyser}-crossbar:rram")
    peaks, _ = watch(rig)
    freeze(rig, np.full(320, 1e-3))
    with bench:
        bench.array.pulse(0, 1.85, 1e-6)
    assert peaks[1:].max() <= 0.65


def test_cells_that_read_far_above_the_profile_count_in_the_bound(crossbar):
    profile = 'disturb_limit = "1 V"\nconductance = [0, "1 nS"]'
    with labctl.open_bench(crossbar("resistor", terminals=UNBUFFERED, profile=profile)) as bench:
        bench.array.pulse(0, 2.99, 1e-6)
        bench.array.read([5, 6, 7])
        with pytest.raises(Refused, match="3 that read higher, such as 5"):
            bench.array.pulse(0, 2.99, 1e-6)


def test_a_pulse_that_would_overload_the_smu_of_other_lines_is_refused(crossbar):
    bench = labctl.open_bench(crossbar("rram", 2, 20, scheme="V/2"))
    with bench, pytest.raises(Refused, match="from the SMU of 'other_columns'"):
        bench.array.pulse(0, -1.3, 1e-6)


@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
@pytest.mark.parametrize("stronger", [0, 1])  # the node whose SMU limits 1 % above the other's
@pytest.mark.parametrize("neighbours", [[], [1, 2], [3, 6], [1, 2, 3, 6]])
def test_a_cell_that_shorts_keeps_its_compliance_and_spares_its_neighbours(
    rigged, crossbar, analyser, stronger, neighbours, watch
):
    bench, rig = rigged(crossbar("rram", 3, 3, analyser, scheme="V/3"))
    solve = rig.circuit._solve
    rig.circuit._solve = lambda sources: solve(
        sources._replace(
            limit=[each * (1 if n == stronger else 0.99) for n, each in enumerate(sources.limit)]
        )
    )
    filament = np.full(9, 2e-12)  # pristine
    filament[neighbours] = 1.5e-5
    freeze(rig, filament)
    peaks, currents = watch(rig)
    evolve = rig.circuit._integrate

    def shorting(*step):
        if peaks[0] > 0.85:
            rig.circuit.cells["filament"][0] = 4e-3
        return evolve(*step)

    rig.circuit._integrate = shorting
    with bench, bench.selecting(0):
        reading = bench.smu.spot(Spot("top", -0.9, 100e-6, delay=0.01))
    assert reading.status[0] == Status.COMPLIANCE
    assert 70e-6 < currents[0] <= 100e-6 * 1.001
    assert peaks[1:].max() <= 0.45 * 1.001


def test_a_compliance_that_neighbours_would_defeat_is_refused_before_the_sweep(
    rigged, resistors, watch
):
    bench, rig = rigged(resistors(rows=6, columns=1))
    peaks, _ = watch(rig)
    with bench, pytest.raises(Refused, match=r"500 µA.* above 625 µA"):
        labctl.run("iv", bench, cell=0, stop=2, compliance=5e-4)
    assert peaks.max() < 1.001


def test_a_row_takes_more_than_the_disturb_limit_only_as_a_read():
    with labctl.open_bench("sim:b1500-crossbar:cbram", 1) as bench:
        bench.check([Bias("top", 0.1, 1e-4)])
        with pytest.raises(Refused, match="may see -30 mV to 100 mV"):
            bench.check([Bias("top", -0.1, 1e-4)])


def test_a_read_through_a_series_resistor_is_that_of_the_cell_alone(resistors):
    with labctl.open_bench(resistors(pulses={"series_resistor": "1 kohm"}), 1) as bench:
        assert bench.array.read(5).conductance == pytest.approx(1 / 11e3, rel=2e-3)
