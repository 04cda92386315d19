"""A Lake Shore controller, and a chuck that is set by hand."""

from contextlib import suppress
from pathlib import Path

import pytest

import labctl
from instruments.core.clock import VirtualClock
from instruments.core.errors import Aborted
from instruments.core.roles import Cost
from instruments.thermal.hand_set import HandSetChuck
from instruments.transport.link import Link
from labctl import InstrumentError, Refused
from labctl.benches.operators import OperatorSession, ScriptedOperator, TerminalOperator
from simulated_backends.emulators.faults import FAULTS, Faulty

LAKE_SHORE = 'model = "lakeshore", address = "GPIB0::12::INSTR", heater_range = "high"'


def bench_file(thermal=LAKE_SHORE):
    Path("lab.toml").write_text(
        f"""
        simulated = true
        simulation.device = "resistor"
        instruments.meter = {{ model = "k2450", address = "GPIB0::18::INSTR" }}
        terminals = {{ top = {{ smu = 1 }}, bottom = "ground" }}
        thermal = {{ range = ["293 K", "400 K"], soak = "10 s", {thermal} }}""",
        "utf-8",
    )
    return "lab.toml"


def set_at_panel(line):
    def prepare(rig):
        rig.emulators["thermal"].write(line + b"\n")
        rig.clock.wait(1)

    return prepare


@pytest.mark.parametrize("thermal", [LAKE_SHORE, 'model = "hand-set"'])
@pytest.mark.parametrize("typed", ["350K", "76.85 degC"])
def test_a_run_stores_its_temperature(rigged, thermal, typed):
    bench, rig = rigged(bench_file(thermal))
    run = labctl.run("iv", bench, stop=1, points=3, temperature=typed)
    assert rig.circuit.temperature == pytest.approx(350, abs=1)
    assert run.summary["temperature_degC"] == pytest.approx(76.85, abs=1)
    with pytest.raises(Refused, match=r"126\.8"):
        labctl.run("iv", bench, stop=1, temperature="410K")


@pytest.mark.parametrize("units", [1, 2])
def test_a_set_point_is_in_the_units_of_the_panel_and_closing_ends_the_heat(rigged, units):
    bench, rig = rigged(bench_file(), prepare=set_at_panel(b"INTYPE A,2,1,0,1,%d" % units))
    stage = rig.emulators["thermal"]
    with bench:
        bench.thermal.settle(60)
        assert (stage.kelvin, stage.outputs_on) == (pytest.approx(333.15, abs=1), True)
    assert (stage.outputs_on, stage.hurried) == (False, 0)


def test_a_ramp_starts_from_the_stage_and_not_from_an_old_set_point(rigged):
    bench, rig = rigged(bench_file(), prepare=set_at_panel(b"SETP 1,500;RAMP 1,1,10"))
    start = bench.clock.now()
    bench.thermal.settle(55)
    assert 170 < bench.clock.now() - start < 260  # 30 K at 10 K/min, the lag and the soak
    assert rig.emulators["thermal"].kelvin < 328.2


@pytest.mark.parametrize(
    ("prepare", "heater", "words"),
    [
        (set_at_panel(b"OUTMODE 1,3,1,0"), "high", "not in closed-loop"),
        (set_at_panel(b"INTYPE A,2,1,0,1,3"), "high", "sensor units"),
        (set_at_panel(b"TLIMIT A,310"), "high", "turned its heater off"),
        (lambda rig: None, "low", "does not settle at 60 °C"),
    ],
)
def test_a_stage_that_cannot_get_there_says_why_with_its_heater_off(rigged, prepare, heater, words):
    bench, rig = rigged(bench_file(LAKE_SHORE.replace("high", heater)), prepare=prepare)
    with pytest.raises(InstrumentError, match=words):
        bench.thermal.settle(60)
    assert not rig.emulators["thermal"].outputs_on


def test_a_broken_sensor_is_no_temperature(rigged):
    bench, rig = rigged(bench_file())
    rig.emulators["thermal"].broken_sensors.add("A")
    with pytest.raises(InstrumentError, match="no valid reading on input A"):
        bench.thermal.settle(60)
    assert not rig.emulators["thermal"].outputs_on


@pytest.mark.parametrize("fault", FAULTS[:-1])  # it has no interlock
def test_no_fault_leaves_the_heater_on_or_gives_a_wrong_temperature(rigged, fault, request):
    def insert(rig):
        rig.emulators["thermal"] = Faulty(rig.emulators["thermal"], rig.clock)

    stride = 1 if request.config.getoption("--exhaustive") else 17
    for position in range(FAULTS.index(fault) % stride, 70, stride):
        bench, rig = rigged(bench_file(), prepare=insert)
        stage, error = rig.emulators["thermal"].emulator, None
        rig.emulators["thermal"].inject(fault, position)
        try:
            bench.thermal.settle(27)
            assert stage.kelvin == pytest.approx(300.15, abs=1), position
        except InstrumentError as raised:
            error = raised
            assert not stage.outputs_on or fault == "unplugged", position
        if stage.outputs_on and error:
            with pytest.raises(InstrumentError, match="STILL BE ON"):
                bench.close()
        else:
            with suppress(InstrumentError):
                bench.close()
            assert not stage.outputs_on, position


def test_one_loose_cable_raises_both_alarms(rigged):
    def insert(rig):
        rig.emulators |= {name: Faulty(each, rig.clock) for name, each in rig.emulators.items()}

    bench, rig = rigged(bench_file(), prepare=insert)
    for each in rig.emulators.values():
        each.inject("unplugged")
    with pytest.raises(InstrumentError, match=r"^OUTPUTS MAY STILL BE ON.*HEATER MAY STILL BE ON"):
        bench.close()


def chuck_of(operator):
    clock = VirtualClock()
    link = Link("operator", lambda: OperatorSession(operator, clock), Cost())
    return HandSetChuck(link, clock, (20, 150), 60, 3600), clock


def test_the_operator_is_asked_once_and_reminded_at_the_end(capsys):
    questions = []
    chuck, clock = chuck_of(ScriptedOperator(lambda text, _: questions.append(text) or "ready"))
    assert chuck.sample_temperature() is None
    chuck.settle(85)
    chuck.settle(85)
    assert questions == ["Set the chuck to 85 °C (358.15 K). Answer ready when it reads that."]
    assert (chuck.sample_temperature(), clock.now()) == (85, 60)
    chuck.rest()
    assert "TURN THE CHUCK OFF" in capsys.readouterr().err
    assert chuck.sample_temperature() is None


def test_no_temperature_is_stored_that_nobody_confirmed():
    chuck, _ = chuck_of(ScriptedOperator(lambda *_: "cancel"))
    with pytest.raises(Aborted):
        chuck.settle(85)
    assert chuck.sample_temperature() is None
    with pytest.raises(Refused, match="nobody can be asked"):
        chuck_of(TerminalOperator())[0].check(85)


def test_closing_the_bench_reminds_the_operator(rigged):
    bench, rig = rigged(bench_file('model = "hand-set"'))
    with bench:
        bench.thermal.settle(85)
    assert [text[:18] for text in rig.emulators["thermal"].told] == ["TURN THE CHUCK OFF"]
