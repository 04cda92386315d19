import signal
import time
from pathlib import Path

import pytest

import labctl
from labctl import Bias, PulseTrain, Refused, Sweep

BENCH = """
simulated = true
analyser = {{ model = "b1500", address = "GPIB0::17::INSTR" }}
simulation = {{ device = "resistor" }}
{pulses}
[terminals]
top = {{ smu = 3, pulser = 101, selector = 0 }}
bottom = {{ smu = 4 }}
gate = {{ smu = 5 }}
[device]
gate = "gate"
pulse_budget = 10
forming = {{ voltage = "4 V", compliance = "100 uA" }}
[device.limits]
top = {{ voltage = ["-1 V", "2 V"], current = "1 mA" }}
bottom = {{ voltage = ["-2 V", "0 V"], current = "1 mA" }}
gate = {{ voltage = ["-4 V", "3 V"], current = "1 uA" }}
"""
UNLIMITED = 'pulses = { voltage_limit = "1.5 V", unlimited_current = true }'


@pytest.fixture
def opened(rigged):
    def open_bench(pulses=UNLIMITED):
        Path("bench.toml").write_text(BENCH.format(pulses=pulses))
        bench, rig = rigged("bench.toml")
        return bench, rig.emulators["b1500"]

    return open_bench


@pytest.mark.parametrize(
    "bias",
    [
        Bias("top", -1.1, 1e-3),
        Bias("top", 3, 1e-3),
        Bias("top", 1, 2e-3),
        Bias("top", float("nan"), 1e-3),
    ],
)
def test_limits_are_signed_and_checked_on_every_call(opened, bias):
    bench, emulator = opened()
    with pytest.raises(Refused, match=r"limit|finite"):
        bench.smu.bias(bias)
    assert not emulator.outputs_on


def test_two_allowed_voltages_cannot_add_up_across_the_device(opened):
    bench, _ = opened()
    bench.smu.bias(Bias("bottom", -1.5, 1e-3))
    with pytest.raises(Refused, match=r"2\.5 V on 'top'"):
        list(bench.smu.sweep(Sweep("top", 0, 1, 3, 1e-3)))


def test_only_forming_may_use_the_forming_limit(opened):
    class Former(labctl.Procedure):
        name = "test-former"
        may_form = True

        def acquire(self):
            self.bench.smu.bias(Bias("top", 4, 1e-4))

    bench, emulator = opened()
    assert labctl.run(Former, bench).status == "finished"
    assert not emulator.outputs_on
    with pytest.raises(Refused, match="outside"):
        bench.smu.bias(Bias("top", 4, 1e-4))


@pytest.mark.parametrize(
    ("pulses", "train", "sentence"),
    [
        ("", PulseTrain("top", 1, 1e-6), "no compliance"),
        (UNLIMITED, PulseTrain("top", 1.8, 1e-6), "pulses.voltage_limit"),
        (UNLIMITED, PulseTrain("top", 1, 1e-6, count=11), "budget"),
        (UNLIMITED, PulseTrain("top", 1, 1e-6, count=-5), "number of pulses"),
        (UNLIMITED, PulseTrain("top", 1, 1e-9), "pulse width"),
        ("", PulseTrain("top", 1, 1e-6, count=0), "number of pulses"),
        (
            'pulses = { voltage_limit = 2, series_resistor = "100 ohm" }',
            PulseTrain("top", 1, 1e-6),
            "1 kΩ",
        ),
    ],
)
def test_unsafe_pulses_are_refused(opened, pulses, train, sentence):
    bench, emulator = opened(pulses)
    with pytest.raises(Refused, match=sentence):
        bench.pulser.fire(train)
    assert not emulator.outputs_on


def test_the_budget_counts_across_calls(opened):
    bench, _ = opened()
    bench.pulser.fire(PulseTrain("top", 1, 1e-6, count=6))
    with pytest.raises(Refused, match="12 pulses"):
        bench.pulser.fire(PulseTrain("top", 1, 1e-6, count=6))


def test_leaving_a_sweep_early_turns_outputs_off(opened):
    bench, emulator = opened()
    for _ in bench.smu.sweep(Sweep("top", 0, 1, 1000, 1e-3, delay=0.1)):
        assert emulator.outputs_on
        break
    assert not emulator.outputs_on


def test_a_forgotten_sweep_cannot_disturb_later_work(opened):
    bench, emulator = opened()
    forgotten = bench.smu.sweep(Sweep("top", 0, 1, 1000, 1e-3, delay=0.1))
    next(forgotten)
    bench.make_safe()
    bench.smu.bias(Bias("top", 1, 1e-3))
    del forgotten
    assert emulator.outputs_on


def test_a_stop_request_aborts_and_keeps_the_rows(opened, stopped):
    bench, emulator = opened()
    run = stopped("iv", bench, lambda share: True, stop=1, points=1000, compliance="1 mA")
    assert run.status == "aborted"
    assert 0 < run.streams["iv"].rows < 1000
    assert not emulator.outputs_on


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_reaches_code_that_never_looks_for_one(opened, number, raised):
    bench, emulator = opened()
    previous = signal.signal(number, signal.default_int_handler)
    try:
        with pytest.raises(raised), labctl.session(bench, "nap", {}, out="nap.h5"):
            bench.smu.bias(Bias("top", 1, 1e-3))
            signal.raise_signal(number)
            time.sleep(60)
            pytest.fail("the sleep was not interrupted")
    finally:
        signal.signal(number, previous)
    assert labctl.load("nap.h5").status == "aborted"
    assert not emulator.outputs_on


def test_relays_do_not_move_under_bias():
    with labctl.open_bench("sim:b1500:resistor") as bench:
        bench.smu.bias(Bias("top", 1, 1e-3))
        with pytest.raises(Refused, match="0 V"):
            bench.matrix.connect({1: 1})


def test_arrays_are_guarded_too():
    with labctl.open_bench("sim:array:resistor") as bench:
        for cells, amplitude in (([0, 1], [1, 25]), ([3, 3], 1), ([-1], 1), ([0], float("nan"))):
            with pytest.raises(Refused):
                bench.array.pulse(cells, amplitude, 1e-6)
        assert bench.cost.pulses == 0


@pytest.mark.parametrize(
    ("old", "new", "sentence"),
    [
        ('top = { voltage = ["-1 V", "2 V"], current = "1 mA" }', "", "terminal 'top'"),
        (
            'current = "1 uA"',
            'current = "1 V"',
            "device.limits.gate.current: '1 V' has the wrong unit",
        ),
        ("pulse_budget", "pulse_budjet", "device.pulse_budjet is not a known setting"),
        ("smu = 4", "smu = 3", "smu 3 is wired to more than one"),
        (", selector = 0", "", "16440A"),
        ('"4 V"', "4 V", "need quotes"),
        (", unlimited_current = true", "", "give series_resistor"),
    ],
)
def test_a_mistake_in_a_bench_file_is_named(cli, old, new, sentence):
    text = BENCH.format(pulses=UNLIMITED)
    assert old in text
    Path("bench.toml").write_text(text.replace(old, new))
    outcome = cli("run", "iv", "--bench", "bench.toml")
    assert outcome.code == 2
    assert sentence in outcome.err


def test_a_bench_file_saved_by_notepad_reads_the_same(cli):
    text = BENCH.format(pulses=UNLIMITED).replace("uA", "µA")
    Path("mon banc é.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    outcome = cli("run", "iv", "stop=1V", "compliance=1mA", "--bench", "mon banc é.toml", "--json")
    assert outcome.json["summary"]["resistance_ohm"] == pytest.approx(1e4, rel=0.005)
