"""A lone cell in floats has its own solver, which must agree with the network's."""

import math

import numpy as np
import pytest

from labctl.benches.presets import load_preset
from simulated_backends.circuit.lone_cell import solve_lone_cell
from simulated_backends.circuit.operating_point import OperatingPoint, Sources
from simulated_backends.circuit.sample import Circuit, Drive
from simulated_backends.devices.base import Stimulus
from simulated_backends.devices.rram import Rram

DEVICES = ["resistor", "rram", "fe-diode", "cbram", "transistor", "1t1r"]


def both_ways(device):
    """The same half-switched cell: alone, and as an array of one."""
    model = load_preset(device).build()
    nodes = np.arange(len(model.terminals))
    wiring = dict(zip("abc", nodes.tolist(), strict=False))
    circuits = [Circuit(model, wiring, np.random.default_rng(1), p) for p in (None, nodes[:, None])]
    for circuit in circuits:
        circuit.cells |= model.create(np.array([0.5]), np.random.default_rng(2))
    return circuits


@pytest.mark.parametrize("device", DEVICES)
def test_any_sources_give_the_networks_operating_point(device):
    lone, network = both_ways(device)
    rng = np.random.default_rng(3)
    for _ in range(40):
        for port in lone.wiring:
            limit = rng.choice([math.inf, 10 ** rng.uniform(-9, -3)])
            drive = Drive(rng.uniform(-1.5, 1.5), limit, rng.choice([0, 50, 1e4]))
            lone.drive(port, drive)
            network.drive(port, drive)
        found, expected = lone.run(0.0), network.run(0.0)
        for port in lone.wiring:
            assert found[port].limited == expected[port].limited
            assert found[port].voltage == pytest.approx(expected[port].voltage, abs=1e-4)
            assert found[port].current == pytest.approx(expected[port].current, rel=5e-3, abs=1e-15)


@pytest.mark.parametrize("device", DEVICES[1:])
def test_a_pulse_leaves_the_same_state_in_floats_and_in_arrays(device):
    setting = load_preset(device).device.set
    pulsed = "c" if device == "transistor" else "a"
    lone, network = both_ways(device)
    for circuit in (lone, network):
        for port in circuit.wiring:
            circuit.drive(port, Drive(1.5 * (port == "c" != pulsed), resistance=50))
        circuit.run(20e-9, {pulsed: setting.amplitude})
        circuit.run(setting.width)
        circuit.run(20e-9, {pulsed: 0.0})
    for name, values in network.cells.items():
        assert lone.cells[name] == pytest.approx(values, rel=1e-4), name
    assert lone.cost.energy == pytest.approx(network.cost.energy, rel=1e-4)


def test_a_subclass_gets_arrays_unless_it_asks_for_floats():
    class Mine(Rram):
        def current(self, cells, at):
            return super().current(cells, at).clip(-1e-6, 1e-6)

    circuit = Circuit(
        Mine(**dict(load_preset("rram").build())), {"a": 0, "b": 1}, np.random.default_rng()
    )
    circuit.drive("a", Drive(0.2))
    circuit.drive("b", Drive(0.0))
    assert circuit.run(1e-3)["a"].current == 1e-6


@pytest.mark.parametrize("before", [5e-324, 1e-310, 1e-200, -5e-324])
def test_a_cell_is_solved_after_its_voltage_has_all_but_vanished(before):
    """Its last current over that voltage is then no guide to its conductance."""
    model = load_preset("resistor").build()
    cell = {n: each.item() for n, each in model.populate(1, np.random.default_rng(1)).items()}
    near = OperatingPoint([before, 0.0], [1e-3, -1e-3], [False, False], Stimulus(before))
    sources = Sources([1.0, 0.0], [1e4, 0.0], [math.inf, math.inf])
    assert solve_lone_cell(model, cell, sources, 298.15, near).at.voltage == pytest.approx(0.5)
