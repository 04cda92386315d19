import numpy as np
import pytest

import labctl
from instruments.core.errors import Refused
from instruments.core.roles import Tile
from simulated_backends.arrays.line_resistance import delivered_share, effective_conductance
from simulated_backends.devices.base import Stimulus

FINE = "converter_bits = 16\n"


def crossbar(**settings):
    lines = (f'{key} = "{value}"' for key, value in settings.items())
    return FINE + "[bulk_array.crossbar]\n" + "\n".join(lines)


def nodal(conductance, segment, on_rows, on_columns):
    """The voltage across every cell, from Kirchhoff's law at each node of each line."""
    top, bottom = np.arange(2 * conductance.size).reshape(2, *conductance.shape)
    matrix, fed = np.zeros((2 * conductance.size,) * 2), np.zeros(2 * conductance.size)
    wires = (top[:, :-1], top[:, 1:], 1 / segment), (bottom[:-1], bottom[1:], 1 / segment)
    for one, other, siemens in (*wires, (top, bottom, conductance)):
        for a, b in ((one, other), (other, one)):
            matrix[a, a] += siemens
            matrix[a, b] -= siemens
    for ends, volts in ((top[:, 0], on_rows), (bottom[-1], on_columns)):
        matrix[ends, ends] += 1 / segment
        fed[ends] = volts / segment
    voltage = np.linalg.solve(matrix, fed)
    return voltage[top] - voltage[bottom]


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (9, 1), (12, 7), (5, 11)])
@pytest.mark.parametrize("siemens", [1e-10, 1e-4, 1e-1])
def test_line_resistance_currents_match_a_nodal_solve(shape, siemens):
    rng = np.random.default_rng(1)
    conductance, volts = siemens * rng.uniform(0.01, 1, shape), rng.uniform(0, 1, shape[0])
    expected = (conductance * nodal(conductance, 3.0, volts, 0.0)).sum(axis=0)
    assert volts @ effective_conductance(conductance, 3.0) / expected == pytest.approx(1, rel=1e-9)


def test_the_voltage_that_a_pulse_loses_on_the_lines_matches_a_nodal_solve():
    conductance = np.random.default_rng(1).uniform(30e-6, 400e-6, (12, 10))
    for row, column in ((0, 9), (11, 0), (4, 5)):
        on_rows, on_columns = np.full(12, 1 / 2), np.full(10, 1 / 2)
        on_rows[row], on_columns[column] = 1, 0
        lost = 1 - nodal(conductance, 2.0, on_rows, on_columns)[row, column]
        share = delivered_share(conductance, 2.0, np.array([row]), np.array([column]), 1 / 2)
        assert 1 - share[0] == pytest.approx(lost, rel=0.05)


def test_reads_and_products_pass_through_the_lines(bench_file):
    name = bench_file("resistor", 6, 4, crossbar(line_resistance="200 ohm"))
    cells = np.full((6, 4), 1e-4)
    expected = np.array([(cells * nodal(cells, 200, row, 0.0)).sum(axis=0) for row in np.eye(6)])
    with labctl.open_bench(name, 1) as bench:
        assert bench.array.read(range(24)).conductance == pytest.approx(expected.ravel(), rel=1e-3)
        product = bench.array.multiply(Tile(0, 6, 2), np.ones(6))[0]
    assert product == pytest.approx((expected[:, ::2] - expected[:, 1::2]).sum(axis=0), rel=0.01)


@pytest.mark.parametrize(
    ("bias", "times"),
    [("grounded", 1), ("V/2", 1 + 3 / 2), ("V/3", 1 + 3 / 3), ("floating", 4 * 6 / (4 + 6 - 1))],
)
def test_sneak_paths_among_equal_resistors(bench_file, bias, times):
    with labctl.open_bench(bench_file("resistor", table=crossbar(read_bias=bias)), 1) as bench:
        assert bench.array.read([0, 9]).conductance == pytest.approx(times * 1e-4, rel=1e-3)


def test_a_rectifying_cell_blocks_the_sneak_paths(bench_file):
    name = bench_file("fe-diode", table=crossbar(read_bias="floating"), uniform=True)
    with labctl.open_bench(name, 1) as bench:
        bench.array.pulse(range(24), 3.5, 1e-3)
        assert bench.array.read([9] * 4).conductance.mean() / 294e-12 == pytest.approx(1, abs=0.1)


def test_half_select_disturbs_the_two_lines_of_its_own_layer(rigged, bench_file):
    def switched(bias, volts):
        table = "layers = 2\n" + crossbar(pulse_bias=bias)
        bench, rig = rigged(bench_file("fe-diode", table=table, uniform=True))
        bench.array.pulse([8], volts, 1e-2, 3)
        return rig.array.snapshot()["switched"].reshape(8, 6)

    half, third = switched("V/2", 5), switched("V/3", 5)
    on_lines = np.zeros((8, 6), bool)
    on_lines[1, :], on_lines[:4, 2], on_lines[1, 2] = True, True, False
    alone, rig = rigged(bench_file("fe-diode", uniform=True))
    alone.array.pulse([0], 2.5, 1e-2, 3)
    assert half[on_lines] == pytest.approx(rig.array.snapshot()["switched"][0], rel=1e-6)
    assert half[on_lines].min() > 0.5
    assert np.count_nonzero(half) == on_lines.sum() + 1
    assert third[on_lines].max() < 1e-6 < third[1, 2]


def test_v3_reverses_a_third_of_the_pulse_on_all_other_cells(bench_file):
    with labctl.open_bench(bench_file("resistor", table=crossbar(pulse_bias="V/3")), 1) as bench:
        bench.array.pulse([3, 7], 3.0, 1e-3)
        assert bench.cost.energy == pytest.approx(2 * (3**2 + 23 * 1**2) * 1e-4 * 1e-3)


@pytest.mark.parametrize("drift", [True, False])
def test_idle_cells_drift_unless_that_is_turned_off(bench_file, drift):
    name = bench_file("fe-diode", table=f"drift = {str(drift).lower()}")
    with labctl.open_bench(name, 1) as bench:
        before = bench.array.pulse_and_read(range(24), 3.5, 1e-4).conductance.mean()
        bench.thermal.settle(125)
        bench.clock.sleep(12 * 86400)
        bench.thermal.settle(25)
        kept = bench.array.read(range(24)).conductance.mean() / before
    assert kept == pytest.approx((1 + 1 / 3) ** -3 if drift else 1, abs=0.03)


@pytest.mark.parametrize(
    "device", ["fe-diode", "rram", "cbram", "cbram-fast", "transistor", "resistor"]
)
def test_bulk_agrees_with_the_wire(rigged, bench_file, device):
    bulk, rig = rigged(bench_file(device, 1, 1, uniform=True))
    wire, wired = rigged("sim:b1500:uniform.toml")
    # The bulk array's sources are ideal, and the pulse generator's 50 ohms are not.
    drive = wired.circuit.drive
    wired.circuit.drive = lambda port, to: drive(port, to and to._replace(resistance=0.0))
    profile, found = bulk.profile, []
    width = max(profile.set.width, 1e-6)
    for bench, hidden in ((bulk, rig.array.snapshot), (wire, lambda: wired.circuit.cells)):
        bench.array.pulse([0], profile.set.amplitude, width, 6)
        bench.array.pulse([0], profile.reset.amplitude, width, 1)
        energy, busy = bench.cost.energy, bench.clock.now()
        bench.clock.sleep(200 * width)
        bench.array.read([0])
        current = wired.circuit.model.current(hidden(), Stimulus(profile.read.voltage))[0]
        found.append(np.array([current, energy, busy]))
    assert found[0][:2] / found[1][:2] == pytest.approx(1, abs=0.06)
    # The wire also takes time for its commands.
    assert found[1][2] - 0.3 < found[0][2] == pytest.approx(14 * width)


def test_a_volatile_cell_fades_while_the_next_ones_are_pulsed(bench_file):
    with labctl.open_bench(bench_file("transistor", uniform=True), 1) as bench:
        early, late = bench.array.pulse_and_read(range(20), 3, 0.09).conductance[[0, -1]]
        decay = bench.array.read([19] * 30).conductance
    assert late > 3 * early
    assert decay[-1] < 0.98 * decay[0]


@pytest.mark.parametrize("name", ["array-crossbar:rram", "array-9x3:transistor"])
def test_a_restored_array_goes_on_exactly(rigged, name):
    bench, rig = rigged(f"sim:{name}")
    volts, width = bench.profile.set.amplitude, bench.profile.set.width

    def go_on(bench):
        read = bench.array.pulse_and_read(range(20), volts, width, 2).conductance
        return [*read, *bench.array.multiply(Tile(0, 4, 3), np.ones(4))[0]]

    bench.thermal.settle(60)
    go_on(bench)
    saved = rig.snapshot()
    expected = go_on(bench)
    assert go_on(rigged(f"sim:{name}", prepare=lambda rig: rig.restore(saved))[0]) == expected


def test_the_stack_keeps_one_layer_for_entropy():
    with labctl.open_bench("sim:array-stack:fe-diode") as bench:
        assert (bench.array.size, bench.entropy.size) == (7680, 512)


@pytest.mark.parametrize(
    ("device", "table", "words"),
    [
        ("transistor", crossbar(), "has a gate"),
        ("rram", crossbar(read_bias="floating", line_resistance="1 ohm"), "only with"),
        ("rram", crossbar(pulse_bias="V/4"), "'V/2' or 'V/3'"),
        ("rram", "layers = 100000000", "at most"),
    ],
)
def test_an_array_that_cannot_be_simulated_is_refused(bench_file, device, table, words):
    with pytest.raises(Refused, match=words):
        labctl.open_bench(bench_file(device, table=table))
