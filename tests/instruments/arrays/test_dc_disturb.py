"""Unselected cells under DC, long bursts and resistive lines."""

import numpy as np
import pytest

import labctl
from instruments.arrays.line_loading import LoadingCells, worst_loading
from labctl import Bias, PulseTrain, Refused, Spot
from labctl.benches.presets import load_preset

ONLY_FOR_PULSES = 'disturb_limit = "1 V"\nconductance = [0, "50 uS"]'


@pytest.mark.parametrize("name", ["rram", "fe-diode", "cbram", "transistor"])
def test_a_presets_limits_leave_its_cells_alone(moved_share, name):
    profile = load_preset(name).device
    assert moved_share(name, profile.dc_disturb_limit or profile.disturb_limit, 600) < 0.05
    assert moved_share(name, profile.disturb_limit, 1000 * profile.set.width) < 0.05


@pytest.mark.parametrize("name", ["rram", "fe-diode", "cbram"])
def test_a_presets_dc_limit_is_not_needlessly_low(moved_share, name):
    limit = load_preset(name).device.dc_disturb_limit
    assert moved_share(name, limit + min(0.05, limit / 5), 600) > 0.05


@pytest.mark.parametrize(
    ("name", "device", "values"),
    [("forming", "rram-pristine", {"stop": -1.95}), ("iv", "rram", {"stop": -1.5})],
)
def test_dc_that_only_the_pulse_limit_allows_reaches_no_cell(
    crossbar, rigged, watch, name, device, values
):
    bench, rig = rigged(crossbar(device, scheme="V/3"))
    peaks, _ = watch(rig)
    with bench, pytest.raises(Refused, match=r"450 mV \(device.dc_disturb_limit\).* 900 mV"):
        labctl.run(name, bench, cell=0, **values)
    assert not peaks.any()


def test_the_highest_dc_allowed_leaves_the_neighbours_as_they_were(crossbar, rigged, watch):
    bench, rig = rigged(crossbar("fe-diode"))
    peaks, _ = watch(rig)
    with bench:
        with bench.selecting(0):
            bench.smu.spot(Spot("top", 3.5, 1e-6, delay=60))
        own, *others = bench.array.read(range(12)).conductance
    assert peaks[1:].max() == pytest.approx(1.75, rel=1e-3)
    assert max(others) < 0.02 * own


def test_a_file_with_no_dc_limit_reads_and_pulses_but_holds_nothing(crossbar, rigged, watch):
    bench, rig = rigged(crossbar("resistor", profile=ONLY_FOR_PULSES))
    peaks, _ = watch(rig)
    with bench:
        for request in (Spot("top", 0.5, 1e-3), Bias("top", 0.5, 1e-3)):
            with pytest.raises(Refused, match=r"minutes as device\.dc_disturb_limit"):
                bench.check([request])
        assert bench.array.pulse_and_read(0, 2.7, 1e-6).conductance == pytest.approx(1e-4, 0.01)
    assert peaks[1:].max() <= 1


def test_a_lowered_pulse_limit_lowers_the_presets_dc_limit(crossbar):
    bench = labctl.open_bench(crossbar("fe-diode", profile='disturb_limit = "1 V"'))
    with bench, pytest.raises(Refused, match=r"1 V \(device.disturb_limit\)"):
        bench.check([Spot("top", 3.0, 1e-6)])


def test_a_line_with_no_pulse_channel_is_held_against_the_dc_limit(crossbar, rigged, watch):
    bench, rig = rigged(crossbar("rram", terminals={"other_columns": {"smu": 6, "input": 4}}))
    with bench:
        bench.check([PulseTrain("top", 1.85, 1e-6)])  # held at V/6
    held = {"bottom": {"smu": 4, "input": 2}}
    bench, rig = rigged(crossbar("rram", terminals=held))
    peaks, _ = watch(rig)
    with bench, pytest.raises(Refused, match=r"616\.\d* mV DC on .* no pulse channel"):
        bench.array.pulse(0, 1.85, 1e-6)
    assert not peaks.any()


@pytest.mark.parametrize(("width", "count"), [(1.0, 1), (1e-6, 1001)])
def test_a_long_burst_counts_as_dc(crossbar, rigged, watch, width, count):
    bench, rig = rigged(crossbar("rram"))
    peaks, _ = watch(rig)
    with bench:
        bench.check([PulseTrain("top", -1.85, 1e-6, 1000), PulseTrain("top", -1.3, width, count)])
        with pytest.raises(Refused, match=r"450 mV .* on for over 1 ms"):
            bench.array.pulse(0, -1.85, width, count)
    assert not peaks.any()


def test_the_lines_own_resistance_counts(crossbar):
    pulse = [PulseTrain("top", 1.85, 1e-6)]
    with labctl.open_bench(crossbar("rram", 12, 12, line_resistance="2 ohm")) as bench:
        bench.check(pulse)
    bench = labctl.open_bench(crossbar("rram", 12, 12, line_resistance="20 ohm"))
    with bench, pytest.raises(Refused, match="each has 20 Ω"):
        bench.check(pulse)


def across_resistive_lines(conductance, levels, sources, line):
    """Each cell's voltage by nodal analysis, with the last row and the last column selected.

    `line` is the resistance of each step along a line, from its source on.
    """
    size = len(conductance)
    on_row, on_column = 4 + np.arange(2 * size * size).reshape(2, size, size)
    matrix, fed = np.zeros((4 + 2 * size * size,) * 2), np.zeros(4 + 2 * size * size)

    def join(a, b, siemens):
        matrix[np.ix_([a, b], [a, b])] += siemens * np.array([[1, -1], [-1, 1]])

    matrix[range(4), range(4)], fed[:4] = 1 / sources, levels / sources
    for n in range(size):
        other = 2 * (n < size - 1)
        for path in ([other, *on_row[n]], [other + 1, *on_column[:, n]]):
            for step in range(size):
                join(path[step], path[step + 1], 1 / line[step])
    for place in np.ndindex(size, size):
        join(on_row[place], on_column[place], conductance[place])
    voltage = np.linalg.solve(matrix, fed)
    return (voltage[on_row] - voltage[on_column]).ravel()[:-1]


@pytest.mark.parametrize("levels", [[1 / 2, -1 / 2, -1 / 6, 1 / 6], [-1 / 2, 1 / 2, 0, 0]])
@pytest.mark.parametrize("ohms", [5, 100])
def test_the_bound_holds_on_lines_solved_node_by_node(levels, ohms):
    size, most, levels, rng = 6, 1e-3, np.array(levels), np.random.default_rng(0)
    sources = np.array([1.0, 1.0, 0.2, 0.2])
    bound, ideal = (
        worst_loading(levels[None], sources, LoadingCells(size, size, most, 0.0), each).peak
        for each in (ohms, 0.0)
    )
    row, column = np.indices((size, size)) == size - 1
    states = [~row & ~column, ~row, ~column, row ^ column]
    states += [rng.random((size, size)) < share for share in np.linspace(0.2, 0.9, 12)]
    spread, in_the_probe = np.full(size, ohms / size), np.r_[ohms, np.full(size - 1, 1e-6)]
    peak = max(
        np.abs(across_resistive_lines(on * most, levels, sources, line)).max()
        for on in states
        for line in (spread, in_the_probe)
    )
    assert 0.9 * bound < peak <= bound
    if levels[2]:
        assert peak > 1.01 * ideal
