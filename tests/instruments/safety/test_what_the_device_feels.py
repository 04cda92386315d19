"""Limits hold between every pair of terminals, and for all sources together."""

import itertools
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.requests import ImpedanceSweep
from labctl import Bias, PulseTrain, Refused, Sampling, Spot, Sweep, Waveform

WIRING = {
    "b1500": (
        '{ smu = 3, pulser = 101, selector = 0, cmu = "high" }',
        '{ smu = 4, pulser = 102, selector = 1, cmu = "low" }',
        "{ smu = 5 }",
    ),
    "k4200": (
        '{ smu = 1, pulser = 1, cmu = "high" }',
        '{ smu = 2, pulser = 2, cmu = "low" }',
        "{ smu = 3, pulser = 3 }",
    ),
}
SQUARE = (0, 1e-6, 11e-6, 12e-6)


def write_bench(model="k4200", device="resistor", limits="", tables="", bottom=None):
    top, back, gate = WIRING[model]
    gated = device == "transistor"
    Path("bench.toml").write_text(
        f"""
        simulated = true
        analyser = {{ model = "{model}", address = "GPIB0::17::INSTR" }}
        simulation = {{ device = "{device}" }}
        {tables}
        [terminals]
        top = {top}
        bottom = {bottom or back}
        {f"gate = {gate}" * gated}
        [device]
        {'gate = "gate"' * gated}
        read = {{ voltage = "0.1 V", compliance = "10 uA" }}
        set = {{ voltage = "1 V", compliance = "10 uA", amplitude = "1 V", width = "10 us" }}
        reset = {{ voltage = "-1 V", compliance = "10 uA", amplitude = "-1 V", width = "10 us" }}
        [device.limits]
        {limits}
        """
    )
    return "bench.toml"


def limit(terminal, low, high, current):
    return f"{terminal} = {{ voltage = [{low}, {high}], current = {current} }}\n"


class Watcher:
    """Notes the extremes of every operating point that the circuit passes through."""

    def __init__(self, circuit):
        self.voltages, self.currents, self.pulsed = [], [], []
        solve = circuit._solve

        def watched(sources):
            solution = solve(sources)
            self.voltages.append(solution.voltage.copy())
            self.currents.append(np.abs(solution.current))
            self.pulsed.append(
                bool((np.isinf(sources.limit) & np.not_equal(sources.voltage, 0)).any())
            )
            return solution

        circuit._solve = watched

    def between(self, first, second):
        return np.array([0.0] + [each[first] - each[second] for each in self.voltages])

    def current(self, *, with_pulses=True):
        points = zip(self.currents, self.pulsed, strict=True)
        kept = [each for each, pulsed in points if with_pulses or not pulsed]
        return np.max(kept, axis=0) if kept else np.zeros(3)


@pytest.mark.parametrize("model", WIRING)
@pytest.mark.parametrize("tables", ["", "impedance = { unlimited_current = true }"])
def test_a_capacitance_unit_cannot_pass_the_current_limit(rigged, model, tables):
    bench, rig = rigged(write_bench(model, limits=limit("top", -3, 3, 1e-5), tables=tables))
    watcher = Watcher(rig.circuit)
    with pytest.raises(Refused, match=r"no compliance|draws more than 10 µA"):
        labctl.run("impedance", bench, voltages="2.9V", frequencies="1e4")
    assert watcher.current().max() <= 1.001e-5


def test_a_capacitance_unit_announces_its_current(rigged):
    bench, _ = rigged(write_bench(limits=limit("top", -3, 3, 1e-3)))
    assert bench.check([ImpedanceSweep("top", (1e4,), 0.1, compliance=1e-4)]).current == 1e-4
    tables = 'pulses = { voltage_limit = 1, series_resistor = "10 kohm" }'
    bench, _ = rigged(write_bench(limits=limit("top", -3, 3, 1e-3), tables=tables))
    announced = bench.check([ImpedanceSweep("top", (1e4,), 2.0, rms=0.1)]).current
    assert announced == pytest.approx((2 + 0.1 * 2**0.5) / 1e4)


@pytest.mark.parametrize(
    ("pulses", "sentence"),
    [
        ("voltage_limit = 1.5, unlimited_current = true", "3 V across the device"),
        ('voltage_limit = 3, series_resistor = "1.5 kohm"', r"1\.935 mA"),
    ],
)
def test_two_pulse_channels_add_up(rigged, pulses, sentence):
    limits = limit("top", -3, 3, 1e-3) + limit("bottom", -3, 3, 1e-3)
    bench, _ = rigged(write_bench(limits=limits, tables=f"pulses = {{ {pulses} }}"))
    up, down = (0, 1.5, 1.5, 0), (0, -1.5, -1.5, 0)
    with pytest.raises(Refused, match=sentence):
        bench.pulser.fire(Waveform(SQUARE, {"top": up, "bottom": down}))
    in_step = bench.check([Waveform(SQUARE, {"top": up, "bottom": up})])
    assert (in_step.highest, in_step.current) == (1.5, 0)


def test_the_gate_keeps_its_limit_against_the_drain(cli):
    limits = limit("top", -1, 3, 1e-3) + limit("gate", -5, 10, 1e-5)
    bench = write_bench(device="transistor", limits=limits)
    refused = cli("run", "iv", "stop=3V", "bias=gate=-5V", "--bench", bench)
    assert refused.code == 2
    assert "-8 V between 'gate' and 'top'" in refused.err
    with labctl.open_bench(bench) as opened:
        announced = labctl.make_procedure("iv", opened, stop=3, bias="gate=-2V").check()
    assert str(announced).startswith("-2 V to 3 V, -5 V between gate and top, up to 20 µA")


def test_a_series_resistor_does_not_protect_a_gate(rigged):
    limits = limit("top", -3, 3, 1e-3) + limit("gate", -5, 5, 1e-5)
    tables = 'pulses = { voltage_limit = 3, series_resistor = "1 Mohm" }'
    bench, _ = rigged(write_bench(device="transistor", limits=limits, tables=tables))
    with pytest.raises(Refused, match="not in this path"):
        bench.pulser.fire(PulseTrain("gate", 1, 1e-5))


@pytest.mark.parametrize("bottom", ['"ground"', "{ smu = 2, pulser = 2 }"])
def test_a_terminal_that_can_be_off_its_smu_keeps_its_own_current_limit(rigged, bottom):
    limits = limit("top", -3, 3, 1e-3) + limit("bottom", 0, 0, 1e-4)
    bench, _ = rigged(write_bench(limits=limits, bottom=bottom))
    with pytest.raises(Refused, match="can flow into 'bottom'"):
        bench.smu.bias(Bias("top", 1, 1e-3))


def random_bench(rng):
    device = rng.choice(["resistor", "low.toml", "transistor", "rram"])
    Path("low.toml").write_text('extends = "resistor"\nparameters = { resistance = 30 }')
    limits = {
        name: (-rng.uniform(1, 4), rng.uniform(1, 4), rng.choice([1e-5, 1e-4, 1e-3, 5e-3]))
        for name in ("top", "bottom", "gate")
        if name == "top" or (device == "transistor" if name == "gate" else rng.random() < 0.7)
    }
    guard = rng.choice(
        ["unlimited_current = true", "series_resistor = 1e3", "series_resistor = 3e4"]
    )
    tables = f"pulses = {{ voltage_limit = {rng.uniform(1, 4)}, {guard} }}"
    stated = "".join(limit(name, *each) for name, each in limits.items())
    bottom = '"ground"' if rng.random() < 0.2 else None
    name = write_bench(rng.choice(list(WIRING)), device, stated, tables, bottom)
    return name, limits, "unlimited" in guard


def random_work(rng, bench, terminals):
    """The requests of a script, or a procedure, and a call that carries them out."""

    def volts():
        return round(rng.uniform(-3, 3), 2)

    one, other = rng.sample(terminals, 2)
    amperes = rng.choice([1e-5, 1e-4, 1e-3])
    if rng.random() < 0.4:
        name, values = rng.choice(
            [
                ("iv", {"start": volts(), "stop": volts(), "points": 3, "compliance": amperes}),
                ("pulse", {"set_pulses": 1, "reset_pulses": 1, "set_amplitude": volts()}),
                ("endurance", {"cycles": 3, "reads": "log", "reset_amplitude": volts()}),
                ("impedance", {"voltages": volts() / 20, "frequencies": 1e4, "hold": 0}),
                ("retention", {"duration": 1, "points": 2, "read_voltage": volts()}),
            ]
        )
        if rng.random() < 0.7:
            values["bias"] = {rng.choice(terminals[1:]): volts()}
        procedure = labctl.make_procedure(name, bench, **values)
        return procedure.check(), lambda: labctl.run(name, bench, **values)
    held = [Bias(other, volts(), amperes)] * (rng.random() < 0.6)
    shapes = {name: (0, volts(), volts(), 0) for name in (one, other)[: 2 - len(held)]}
    request, call = rng.choice(
        [
            (Spot(one, volts(), amperes), bench.smu.spot),
            (Sweep(one, volts(), volts(), 3, amperes), lambda r: list(bench.smu.sweep(r))),
            (Sampling(one, volts(), amperes, 0.1, 2), lambda r: list(bench.smu.sample(r))),
            (PulseTrain(one, volts(), 1e-5), bench.pulser.fire),
            (Waveform(SQUARE, shapes), bench.pulser.fire),
        ]
    )

    def carry_out():
        with bench.holding(*held):
            call(request)

    return bench.check([*held, request]), carry_out


def test_whatever_is_accepted_stays_within_the_announcement_and_the_limits(rigged, effort):
    wanted = 60 * effort
    seeds, accepted = itertools.count(), 0
    while accepted < wanted:
        seed = next(seeds)
        rng = random.Random(seed)
        name, limits, unlimited = random_bench(rng)
        bench, rig = rigged(name)
        terminals = ["top", "bottom", "gate"][: 2 + ("gate" in limits)]
        watcher = Watcher(rig.circuit)
        with bench:
            for _ in range(8):
                try:
                    announced, carry_out = random_work(rng, bench, terminals)
                    break
                except Refused:
                    assert not np.any(watcher.voltages), seed
            else:
                continue
            with suppress(Refused):  # what was applied before a late refusal still counts
                carry_out()
        accepted += 1
        judged = {(0, 1): "top", (2, 1): "gate", (2, 0): "gate"}
        for pair, owner in judged.items():
            if owner in limits:
                felt, (low, high, _) = watcher.between(*pair), limits[owner]
                assert low - 2e-3 <= felt.min() <= felt.max() <= high + 2e-3, seed
                assert np.abs(felt).max() <= abs(announced.peak) + 2e-3, seed
        felt = watcher.between(0, 1)
        assert announced.lowest - 2e-3 <= felt.min() <= felt.max() <= announced.highest + 2e-3, seed
        assert watcher.current().max() <= announced.current * 1.01 + 1e-12, seed
        for node, terminal in enumerate(terminals):
            if terminal in limits:
                most = watcher.current(with_pulses=not unlimited)[node]
                assert most <= limits[terminal][2] * 1.01, seed
