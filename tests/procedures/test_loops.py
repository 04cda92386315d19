"""`iv` and `pulse-iv` do what their words say, or refuse."""

import re
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl import Refused
from labctl.plugins.procedures import all_procedures

RRAM = "sim:b1500:rram"  # sets at -1.5 V with 300 µA, and resets at 1.5 V with 2 mA
UNIPOLAR = (
    "set = { voltage = 1.8, compliance = 1e-4 }\nreset = { voltage = 0.8, compliance = 2e-3 }"
)


def planned(device, words, procedure="iv"):
    """The requests for a command line's words. Stored, they must give the same again."""
    Path("unipolar.toml").write_text(f'extends = "resistor"\n[device]\n{UNIPOLAR}')
    with labctl.open_bench(f"sim:b1500:{device.removesuffix(' alone')}") as bench:
        if device.endswith("alone"):
            nothing = type(bench.profile.set)()
            vars(bench.profile).update(set=nothing, reset=nothing)
        values = dict(word.split("=") for word in words.split())
        made = labctl.make_procedure(procedure, bench, **values)
        made.check()
        again = labctl.make_procedure(procedure, bench, **made.values())
        assert (again.values(), list(again.plan())) == (made.values(), list(made.plan()))
        return list(made.plan())


@pytest.mark.parametrize(
    ("device", "words", "sweeps"),
    [
        ("rram", "set_compliance=100uA", [(-1.5, 1e-4), (1.5, 2e-3)]),
        ("rram", "reset_voltage=1.2 reset_compliance=1mA", [(-1.5, 3e-4), (1.2, 1e-3)]),
        ("rram", "first=reset set_voltage=-1", [(1.5, 2e-3), (-1, 3e-4)]),
        ("rram", "stop=-1 compliance=100uA", [(-1, 1e-4)]),
        ("rram", "stop=1.2 shape=bipolar set_compliance=100uA", [(1.2, 2e-3), (-1.2, 1e-4)]),
        ("rram", "start=-1 stop=1.2 shape=bipolar", [(1.2, 3e-4), (-1.2, 3e-4)]),
        ("resistor", "compliance=5mA", [(1, 5e-3), (-1, 5e-3)]),
        ("resistor", "set_voltage=-2 reset_voltage=3", [(-2, 1e-3), (3, 1e-3)]),
        ("resistor alone", "stop=-1 shape=bipolar compliance=1mA", [(-1, 1e-3), (1, 1e-3)]),
        (
            "resistor alone",
            "set_voltage=-1 reset_voltage=2 compliance=1mA",
            [(-1, 1e-3), (2, 1e-3)],
        ),
        ("unipolar.toml", "", [(1.8, 1e-4), (0.8, 2e-3)]),
        ("unipolar.toml", "reset_voltage=0.7", [(1.8, 1e-4), (0.7, 2e-3)]),
        ("unipolar.toml", "stop=1.8 shape=bipolar", [(1.8, 1e-4), (-1.8, 1e-4)]),
        ("unipolar.toml", "stop=-1.8", [(-1.8, 1e-4)]),
    ],
)
def test_each_half_has_its_own_voltage_and_limit(device, words, sweeps):
    assert [(sweep.stop, sweep.compliance) for sweep in planned(device, words)] == sweeps


@pytest.mark.parametrize(
    ("device", "words", "sentence"),
    [
        ("rram", "compliance=100uA", "write set_compliance=100uA, or reset_compliance=100uA"),
        ("rram", "stop=1.5 shape=bipolar compliance=2mA", "ambiguous"),
        ("resistor", "compliance=1mA set_compliance=2mA", "leave out compliance"),
        ("rram", "stop=1 set_compliance=1mA", "Leave out set_compliance"),
        ("rram", "stop=1 shape=bipolar reset_voltage=1", "in place of stop"),
        ("rram", "stop=1 shape=bipolar first=set", "in place of stop"),
        ("rram", "set_voltage=1.2", "Write set_voltage=-1.2V"),
        ("rram", "set_voltage=1.2 reset_voltage=-1", "also give set_compliance, reset_compliance"),
        (
            "rram",
            "set_voltage=1.2 reset_voltage=-1 set_compliance=100uA reset_compliance=2mA",
            "Write set_voltage=-1.2V reset_voltage=1V",
        ),
        ("rram", "start=-1", "could set this cell"),
        ("unipolar.toml", "reset_voltage=1.5", "could set this cell"),
        ("resistor alone", "", "no device.set.voltage"),
        ("resistor alone", "stop=1", "Give compliance="),
        ("resistor alone", "stop=1 shape=bipolar", "Give set_compliance=... reset_compliance="),
        ("resistor", "step=0.1 points=11", "step and points"),
        ("resistor", "rate=1 delay=0", "rate and delay"),
        ("resistor", "stop=1 step=0.3", "Sweep to 900 mV, or write step=333.333333333mV"),
        ("resistor", "reset_voltage=-0.95 step=0.1", "Sweep to -900 mV"),
        ("resistor", "stop=1 step=2", "write step=1V"),
        ("resistor", "stop=0 step=0.1", "do not lead"),
        ("resistor", "stop=0 rate=1", "has no rate"),
        ("resistor", "rate=100", "at most 10 V/s"),
        ("resistor", "rate=1uV/s", "too slow"),
        ("rram", "negative_compliance=1mA", "negative_compliance=1mA write reset_compliance=1mA."),
        ("rram", "stop=1.5 negative_stop=-1.5 compliance=2mA", "the device's own 300 µA"),
        ("rram", "negative_stop=1 set_voltage=-1", "no longer a parameter"),
    ],
)
def test_what_is_unclear_is_refused_with_the_remedy(device, words, sentence):
    with pytest.raises(Refused, match=re.escape(sentence)):
        planned(device, words)


def test_the_line_offered_for_a_former_name_works(cli):
    old = ("stop=1.2V", "negative_stop=-1V", "negative_compliance=100uA")
    outcome = cli("run", "iv", *old, "--bench", RRAM)
    assert outcome.code == 2
    line = re.search(r"write (.*)\.$", " ".join(outcome.err.split()))[1]
    assert [(s.stop, s.compliance) for s in planned("rram", line)] == [(1.2, 2e-3), (-1, 1e-4)]


def test_a_set_compliance_leaves_the_reset_alone(measure):
    iv = measure("iv", RRAM, set_compliance="500 uA", points=31).streams["iv"]
    assert iv["current"].min() == pytest.approx(-500e-6, rel=0.01)
    assert not iv["status"][iv["voltage"] > 0].any()


def test_a_step_holds_in_halves_of_different_length():
    sweeps = planned("rram", "set_voltage=-1.2 step=50mV")
    assert [sweep.points for sweep in sweeps] == [25, 31]
    assert planned("resistor", "stop=1 step=333.333333333mV")[0].points == 4


@pytest.mark.parametrize("analyser", ["b1500", "k4200"])
@pytest.mark.parametrize(("device", "rate", "turn"), [("rram", 2, 1.2), ("fe-diode", 0.3, -2)])
def test_the_time_stamps_show_the_stated_rate(measure, analyser, device, rate, turn):
    """The halves have steps of different size, and the diode's currents are far apart."""
    run = measure("iv", f"sim:{analyser}:{device}", rate=rate, points=16, reset_voltage=turn)
    volts, seconds = (np.diff(run.streams["iv"][name]) for name in ("voltage", "time"))
    moving = np.abs(volts) > 1e-3
    assert np.abs(volts[moving]) / seconds[moving] == pytest.approx(np.full(60, rate), rel=0.01)
    assert run.summary["sweep_rate_V_per_s"] == pytest.approx(rate, rel=0.01)


@pytest.mark.parametrize(
    ("analyser", "start", "rate", "sentence"),
    [("k4200", 0, 5, "at most 1.82 V/s"), ("b1500", 0, 20, "short"), ("b1500", -1, 8, "short")],
)
def test_a_rate_out_of_reach_is_refused_before_the_sweep(analyser, start, rate, sentence):
    """The B1500A pauses where a sweep changes sign."""
    with labctl.open_bench(f"sim:{analyser}:resistor") as bench:
        with pytest.raises(Refused, match=sentence):
            labctl.run("iv", bench, start=start, stop=1, rate=rate, step=0.02, out="fast.h5")
        assert labctl.load("fast.h5").streams["iv"].rows == 0


def test_a_sweep_that_misses_its_rate_ends_the_run(measure):
    """The 4200 still ranges upwards, and is quicker there than in the trial."""
    with pytest.raises(Refused, match=r"not 0\.1 V/s"):
        measure("iv", "sim:k4200:resistor", rate=0.1, step=0.05, current_range=1e-9, out="a.h5")
    assert labctl.load("a.h5").streams["iv"].rows == 42


def test_each_half_of_pulse_iv_has_its_own_amplitude_and_limit():
    words = "points=2 width=1ms sense=during reset_amplitude=1.6 set_current_range=100uA"
    pulses = [(pulse.stop, pulse.compliance) for pulse in planned("rram", words, "pulse-iv")]
    assert pulses[1::3] == [(-1.3, 1e-4), (1.6, 2e-3)]


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        ("negative_stop=1.6", "write reset_amplitude=1.6V"),
        ("set_amplitude=1", "Write set_amplitude=-1V"),
        ("start=0.5", "Write start=-500mV"),
        ("width=1ms current_range=2mA", "write set_current_range=2mA"),
        ("stop=-1 width=1us current_range=50uA", "sense=after, with no current range"),
        ("stop=-1 sense=after current_range=50uA", "no effect"),
    ],
)
def test_pulse_iv_neither_lifts_nor_drops_a_limit_unasked(words, sentence):
    with pytest.raises(Refused, match=re.escape(sentence)):
        planned("rram", words, "pulse-iv")


def test_no_time_of_any_procedure_takes_a_bare_m():
    times = [
        parameter
        for kind in all_procedures().values()
        for parameter in kind.declared().values()
        if parameter.units == "s"
    ]
    assert len(times) > 50
    for parameter in times:
        with pytest.raises(Refused, match="Write 10ms or 10min"):
            parameter.convert("10 m")


@pytest.mark.parametrize("text", ["1ms,10m", "1ms:10m:3", "[10M, 1s]", ["1 s", "10m"]])
def test_a_bare_m_is_refused_in_a_list_of_times(text):
    with pytest.raises(Refused, match="Write 10ms or 10min"):
        labctl.Quantities("Waits", "s").convert(text)


def test_other_spellings_and_units_are_not_ambiguous():
    assert labctl.Quantities("Waits", "s").convert("10ms, 10min, 10u") == (0.01, 600, 1e-5)
    assert labctl.Quantity("Step", "V").convert("10m") == 0.01
