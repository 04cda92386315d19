import pytest

from instruments.core.errors import InstrumentError
from instruments.thermal.temptronic import Temptronic
from simulated_backends.emulators.temptronic import TemptronicEmulator


@pytest.fixture
def connect(wire):
    """A driver, an hour after somebody used the panel."""

    def make(panel="FLOW 0", allowed=(-60, 150)):
        bench = wire()
        link = bench.link(TemptronicEmulator(bench.circuit, bench.clock))
        bench.meddle(panel)
        bench.clock.wait(3600)
        return Temptronic(link, bench.clock, allowed, 1.0, 60), bench

    return make


def sample_celsius(bench):
    bench.circuit.catch_up(bench.clock.now())
    return bench.circuit.temperature - 273.15


@pytest.mark.parametrize(
    ("allowed", "used", "resting"),
    [((40, 125), 120, 40), ((-60, -10), -50, -10), ((40.04, 125), 120, 40.1), ((0, 90), 85, 25)],
)
def test_rest_is_inside_the_range(connect, allowed, used, resting):
    source, bench = connect(allowed=allowed)
    source.settle(used)
    source.rest()
    bench.clock.wait(3600)
    assert sample_celsius(bench) == pytest.approx(resting)


@pytest.mark.parametrize("celsius", [120, -50])
@pytest.mark.parametrize("then", ["DUTM 0", "SETN 1", "FLOW 0", "HEAD 0", "DUTM 1;HEAD 0"])
def test_it_waits_whoever_left_the_sample_so(connect, celsius, then):
    source, bench = connect(f"SETN 0;SETP {celsius};FLOW 1")
    bench.meddle(then)
    before = dict(bench.emulator.settings)
    source.come_to_rest()
    assert sample_celsius(bench) == pytest.approx(25, abs=0.2)
    assert bench.emulator.settings == before | {"SETN": 1}


def test_a_reading_that_has_only_just_arrived_is_not_trusted(connect):
    source, bench = connect("SETN 0;SETP 120;FLOW 1")
    source.rest()
    while source.temperature() > 29:
        bench.clock.wait(1)
    source.come_to_rest()
    assert sample_celsius(bench) == pytest.approx(25, abs=0.2)


@pytest.mark.parametrize(
    "panel", ["FLOW 0", "FLOW 1", "SETN 0;SETP 120", "HEAD 0;SETN 0;SETP 120;FLOW 1"]
)
def test_a_sample_at_rest_costs_no_wait(connect, panel):
    source, bench = connect(panel)
    start = bench.clock.now()
    source.come_to_rest()
    assert bench.clock.now() - start < 1


def test_a_sample_that_stays_hot_is_an_error(scripted):
    replies = {"*IDN?": "TEMPTRONIC", "WHAT?": "5", "SETP?": "25", "RAMP?": "0", "EROR?": "0"}
    source, _ = scripted(Temptronic, replies | {"TEMP?": "70"}, (-60, 150), 1.0, 60)
    with pytest.raises(InstrumentError, match=r"is 70 °C\. Do not touch"):
        source.come_to_rest()


def test_a_running_cycle_is_reported_and_not_rewritten(scripted):
    replies = {"*IDN?": "TEMPTRONIC", "WHAT?": "6", "AUXC?": ["64", "96"]}
    source, script = scripted(Temptronic, replies, (-60, 150), 1.0, 60)
    source.rest()
    with pytest.raises(InstrumentError, match="Stop the cycle"):
        source.rest()
    assert all(line.endswith("?") for line in script.heard)


def test_one_fault_does_not_leave_the_heater_on(connect, fault):
    for position in range(5):
        source, bench = connect("SETN 0;SETP 120;FLOW 1")
        bench.cable.inject(fault, position)
        source.rest()
        bench.clock.wait(3600)
        assert sample_celsius(bench) == pytest.approx(25)
