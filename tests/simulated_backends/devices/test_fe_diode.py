import numpy as np
import pytest

from instruments.core.clock import VirtualClock
from instruments.core.roles import Cost
from labctl.benches.presets import load_preset
from procedures.arrays.write_verify import NominalPulses, WriteVerify, growing_blocks
from simulated_backends.arrays.bulk import SimulatedArray
from simulated_backends.circuit.repetition import Segment, repeat
from simulated_backends.circuit.sample import Circuit, Drive
from simulated_backends.devices.base import Stimulus

PRESET = load_preset("fe-diode")
MODEL = PRESET.build()
SIZE = 8192
ALL = np.arange(SIZE)
HOT, COLD = 398.15, 233.15
YEAR = 365.25 * 86400


class Chip:
    def __init__(self):
        self.clock, self.cost = VirtualClock(), Cost()
        rng = np.random.default_rng(3)
        self.array = SimulatedArray(MODEL, (128, 64), 1.5, 1e-4, self.clock, self.cost, rng)

    def pulse(self, volts, count=1, width=1e-6):
        self.array.pulse(ALL, np.full(SIZE, volts), np.full(SIZE, width), np.full(SIZE, count))
        return self

    def read(self):
        return np.mean([self.array.read(ALL).conductance for _ in range(4)], axis=0)

    def saturate(self, volts):
        return self.pulse(volts, width=1e-2).read()


def cell(level=0.0, cycles=0.0):
    one = np.ones(1)
    return {
        "switched": level * one,
        "cycles": cycles * one,
        "size": one,
        "speed": one,
        "luck": one,
    }


def after(state, volts, seconds, kelvin=298.15):
    return state | MODEL.advance(state, Stimulus(volts, 0.0, kelvin), seconds)


def amperes(state, volts=1.5, kelvin=298.15):
    return MODEL.current(state, Stimulus(volts, 0.0, kelvin))[0]


def test_the_default_preset_is_as_imperfect_as_the_reference_conditions():
    chip = Chip()
    high, low = chip.saturate(3.5), chip.saturate(-3.5)
    working = high > 2 * low
    assert 1 - working.mean() >= 0.01
    span = (high - low)[working]
    assert 0.098 <= span.std() / span.mean() < 0.12
    nominal = low[working].mean(), high[working].mean()
    assert nominal == pytest.approx(PRESET.device.conductance, rel=0.05, abs=0)

    steps = []
    for _ in range(24):
        steps.append((chip.pulse(3.5).read() - low)[working] / span)
        chip.saturate(-3.5)
    steps = np.array(steps)
    own = steps.mean(axis=0)
    cycle_to_cycle = np.sqrt(np.mean(steps.var(axis=0, ddof=1) / own**2))
    device_to_device = np.sqrt(own.var() / own.mean() ** 2 - cycle_to_cycle**2 / len(steps))
    assert 0.30 <= cycle_to_cycle < 0.35
    assert 0.10 <= device_to_device < 0.12


def test_the_response_saturates_is_asymmetric_and_crosses_the_range_in_32_pulses():
    chip = Chip()
    high, low = np.median(chip.saturate(3.5)), np.median(chip.saturate(-3.5))
    up = (np.array([np.median(chip.pulse(3.5).read()) for _ in range(32)]) - low) / (high - low)
    chip.saturate(3.5)
    down = (high - np.array([np.median(chip.pulse(-3.5).read()) for _ in range(32)])) / (high - low)
    for curve in (up, down):
        assert curve[-1] > 0.9
        assert curve[0] > 10 * (curve[-1] - curve[-2])
    assert down[0] > 1.2 * up[0]


def test_amplitude_and_width_both_count():
    def moved(volts, width):
        return after(cell(), volts, width)["switched"][0]

    assert moved(3.5, 2e-7) == pytest.approx(2 * moved(3.5, 1e-7), rel=0.02)
    assert moved(3.7, 1e-7) > 2 * moved(3.5, 1e-7)
    assert moved(1.75, 1e-6 * 1e6) < 1e-4  # a million half-select pulses


def test_one_long_step_equals_many_short_ones():
    state = cell(0.2)
    for _ in range(100):
        state = after(state, 3.5, 1e-7)
    whole = after(cell(0.2), 3.5, 1e-5)
    assert state["switched"] == pytest.approx(whole["switched"])
    assert state["cycles"] == pytest.approx(whole["cycles"])


def test_it_rectifies_and_is_nonlinear():
    assert amperes(cell(1.0)) > -100 * amperes(cell(1.0), -1.5) > 0
    assert amperes(cell(1.0), 0.0) == 0
    assert amperes(cell(1.0)) > 100 * amperes(cell(0.0))


def test_only_the_low_resistance_state_follows_temperature():
    assert amperes(cell(0.0), kelvin=HOT) == amperes(cell(0.0), kelvin=COLD)
    assert amperes(cell(1.0), kelvin=HOT) > 100 * amperes(cell(1.0), kelvin=COLD)


def test_it_switches_faster_when_warm_and_still_switches_when_cold():
    cold, room, hot = (after(cell(), 3.5, 1e-6, t)["switched"][0] for t in (COLD, 298.15, HOT))
    assert room / 3 < cold < room < hot < 3 * room
    assert after(cell(), 1.5, 1000, HOT)["switched"][0] < 1e-3  # reads do not disturb it


def test_switching_moves_twice_the_remanent_polarisation():
    woken, rest = cell(0.0, cycles=1e5), Stimulus(0.0)
    moved = MODEL.charge(after(woken, 4.0, 1e-2), rest) - MODEL.charge(woken, rest)
    assert moved[0] / 1e-15 == pytest.approx(2 * 0.2 * 3.1e-14 / 1e-15, rel=0.01)


def test_retention_is_thermally_activated():
    def lost(seconds, kelvin):
        return 1 - after(cell(1.0), 0.0, seconds, kelvin)["switched"][0]

    assert 0 < lost(10 * YEAR, 298.15) < 0.01
    slope = np.log(lost(100, HOT) / lost(100, 358.15)) / (1 / 358.15 - 1 / HOT)
    assert slope * 8.617333e-5 == pytest.approx(1.1, rel=1e-3)
    assert lost(MODEL.steady_for, HOT) <= 1e-3


def test_idle_cells_of_a_hot_array_age():
    chip = Chip()
    chip.array.set_temperature(HOT)
    fresh = np.median(chip.saturate(3.5))
    chip.clock.wait(36000)
    assert np.median(chip.read()) / fresh == pytest.approx(0.967, abs=0.005)


def test_it_wakes_up_then_tires_and_outlasts_1e9_cycles():
    fresh, woken, aged, spent = (amperes(cell(1.0, n)) for n in (0, 1e5, 1e9, 1e12))
    assert woken > 1.1 * fresh
    assert aged > 100 * amperes(cell(0.0, 1e9))
    assert spent < fresh / 50
    assert after(after(cell(), 4.0, 1.0), -4.0, 1.0)["cycles"][0] == pytest.approx(1)


def test_wear_is_carried_through_a_long_burst():
    circuit = Circuit(MODEL, {"top": 0, "bottom": 1}, np.random.default_rng(1))
    for port in ("top", "bottom"):
        circuit.drive(port, Drive(0.0))
    period = [
        segment
        for volts in (4.5, -4.5)
        for segment in (
            Segment(2e-8, {"top": volts}),
            Segment(1e-4, {}),
            Segment(2e-8, {"top": 0.0}),
        )
    ]
    for count in np.diff(np.r_[0, 1, 2, 10 ** np.arange(1, 10)]).tolist():
        repeat(circuit, period, count)
    assert circuit.cells["cycles"][0] == pytest.approx(1e9, rel=0.01)


def test_four_programmed_states_do_not_overlap_over_8_kb(rigged):
    bench, rig = rigged("sim:array:fe-diode")
    array, profile = bench.array, PRESET.device
    writer = WriteVerify(array, NominalPulses.of(profile), *profile.conductance)
    for state in np.random.default_rng(1).integers(4, size=(2, SIZE)):
        for cells in growing_blocks(SIZE):
            writer.program(cells, np.array(profile.levels)[state[cells]], 0.02, 20)
    read, working = array.read(ALL).conductance, rig.array.snapshot()["stuck"][ALL] == 0
    states = [read[working & (state == level)] for level in range(4)]
    assert all(states[n].max() < states[n + 1].min() for n in range(3))


def test_a_program_pulse_at_mid_range_takes_about_25_fj():
    energies = []
    for volts in (3.5, -3.5):
        chip = Chip().pulse(3.5, 7)
        before = chip.cost.energy
        energies.append((chip.pulse(volts).cost.energy - before) / SIZE)
    assert np.mean(energies) / 1e-15 == pytest.approx(25, rel=0.15)


@pytest.fixture
def uniform(tmp_path):
    path = tmp_path / "uniform.toml"
    path.write_text(
        'extends = "fe-diode"\n[parameters]\n'
        "range_spread = 0\nstep_spread = 0\ncycle_spread = 0\nstuck_fraction = 0\n"
    )
    return str(path)


def pulsed_on_the_wire(rigged, preset, resolution=0.01):
    bench, rig = rigged(f"sim:b1500:{preset}")
    rig.circuit.resolution = resolution
    with bench:
        before = bench.cost.energy
        bench.array.pulse([0], 3.5, 1e-6, 8)
        bench.array.pulse([0], -3.5, 1e-6, 2)
        energy = bench.cost.energy - before
        return np.array([bench.array.read([0] * 3).conductance.mean() * 1e12, energy * 1e15])


def test_bulk_agrees_with_the_wire_and_the_solver_step_does_not_matter(rigged, uniform):
    cost, rng, cells = Cost(), np.random.default_rng(0), np.arange(50)
    model = load_preset(uniform).build()
    bulk = SimulatedArray(model, (5, 10), 1.5, 1e-4, VirtualClock(), cost, rng)
    for volts in [3.5] * 8 + [-3.5] * 2:
        bulk.pulse(cells, np.full(50, volts), np.full(50, 1e-6), np.ones(50, int))
    energy = cost.energy / 50 * 1e15
    wire = pulsed_on_the_wire(rigged, uniform)
    assert wire == pytest.approx([bulk.read(cells).conductance.mean() * 1e12, energy], rel=0.05)
    assert pulsed_on_the_wire(rigged, uniform, 0.005) == pytest.approx(wire, rel=0.01)
