from contextlib import suppress

import numpy as np
import pytest

from instruments.core.errors import Aborted, InstrumentError, Refused
from instruments.thermal.temptronic import Temptronic
from simulated_backends.emulators.temptronic import TemptronicEmulator

READY = {
    "*IDN?": "TEMPTRONIC,TP04300A,4000,Ver 3.2.0",
    "EROR?": "0",
    "WHAT?": "5",
    "HEAD?": "1",
    "AUXC?": "352",
    "LLIM?": "-80",
    "ULIM?": "225",
    "RAMP?": "9999",
    "TECR?": "129",
}


@pytest.fixture
def connect(wire):
    def make(soak=60, variants=()):
        bench = wire()
        link = bench.link(TemptronicEmulator(bench.circuit, bench.clock, variants))
        return Temptronic(link, bench.clock, (-60, 150), 1.0, soak), bench

    return make


def sample_celsius(bench):
    bench.circuit.catch_up(bench.clock.now())
    return bench.circuit.temperature - 273.15


def test_the_conversation(scripted):
    replies = READY | {"TEMP?": ["25", "-49.5\r"]}
    source, script = scripted(Temptronic, replies, (-60, 150), 1.0, 0)
    source.settle(-50)
    source.rest()
    assert script.heard == [
        *("*IDN?", "EROR?", "WHAT?", "HEAD?", "AUXC?", "LLIM?", "ULIM?", "TEMP?"),
        *("SETN 2;SETP -50;WNDW 1;SOAK 0", "SETN?", "SETP?", "WNDW?", "SOAK?", "RAMP?", "FLOW 1"),
        *("RAMP?", "TEMP?", "EROR?", "TEMP?", "EROR?", "TEMP?", "TECR?"),
        *("WHAT?", "SETP?", "SETN 1;SETP 25", "SETN?", "SETP?"),
    ]


def test_a_stale_bit_is_not_trusted(scripted):
    source, _ = scripted(Temptronic, READY | {"TEMP?": "25"}, (-60, 150), 1.0, 60)
    with pytest.raises(InstrumentError, match=r"did not settle .* 32 min, and is 25 °C"):
        source.settle(85)


def test_leaving_the_window_restarts_the_soak(scripted):
    readings = ["25", "25", "85", "85", "85", "87", "85"]
    source, _ = scripted(Temptronic, READY | {"TEMP?": readings}, (-60, 150), 1.0, 10)
    source.settle(85)
    assert source.clock.now() == 8 + 10


def test_an_open_thermocouple_is_no_temperature(scripted):
    source, _ = scripted(Temptronic, READY | {"TEMP?": "999.9"}, (-60, 150), 1.0, 0)
    with pytest.raises(InstrumentError, match="thermocouple"):
        source.temperature()


def test_another_instrument_is_not_driven(scripted):
    with pytest.raises(InstrumentError, match="not a Temptronic"):
        scripted(Temptronic, {"*IDN?": "AGILENT TECHNOLOGIES,B2200A,0,A.01.00"}, (0, 1), 1, 0)


@pytest.mark.parametrize("celsius", [-60, 25, 125])
def test_the_sample_reaches_the_temperature(connect, celsius):
    source, bench = connect()
    source.settle(celsius)
    assert sample_celsius(bench) == pytest.approx(celsius, abs=0.1)
    assert source.temperature() == pytest.approx(celsius, abs=0.1)
    assert bench.clock.now() >= 60 + abs(celsius - 25) / 2


@pytest.mark.parametrize("variants", [(), ("no-ramp",)])
def test_the_panels_ramp_holds_whether_or_not_the_machine_keeps_it(connect, variants):
    source, bench = connect(variants=variants)
    bench.meddle("SETN 0;RAMP 10;SETN 1;RAMP 20")
    sleep, history = bench.clock.sleep, []

    def watching(seconds):
        history.append((bench.clock.now() / 60, sample_celsius(bench)))
        sleep(seconds)

    def steepest():
        minutes, celsius = np.transpose(history)
        history.clear()
        return np.abs(np.diff(celsius) / np.diff(minutes)).max()

    bench.clock.sleep = watching
    source.settle(65)
    assert steepest() == pytest.approx(10, rel=0.1)
    assert 5 * 60 < bench.clock.now() < 6 * 60  # the ramp, the soak and the sample's lag
    source.come_to_rest()
    assert 5 < steepest() < 22
    assert sample_celsius(bench) == pytest.approx(25, abs=1)


def test_a_machine_that_is_starting_up_says_so(connect):
    with pytest.raises(InstrumentError, match="starting up"):
        connect(variants=("starting-up",))[0].settle(85)


def test_a_tp04300_has_its_own_name_for_a_fault(scripted, connect):
    source, _ = scripted(Temptronic, READY | {"EROR?": "288"}, (-60, 150), 1.0, 0)
    assert source.errors() == [(32, "no purge flow"), (256, "device sensor open loop")]
    source, bench = connect()
    bench.emulator.queue_error(32)
    assert source.errors() == [(32, "air sensor open")]


@pytest.mark.parametrize("celsius", [-61, 151, float("nan")])
def test_a_temperature_out_of_range_sends_nothing(connect, celsius):
    source, bench = connect()
    before = bench.cost.bus_messages
    with pytest.raises(Refused, match="-60 °C to 150 °C"):
        source.settle(celsius)
    source.make_safe()
    assert bench.cost.bus_messages == before


@pytest.mark.parametrize(
    ("panel", "cause"),
    [("HEAD 0", "head up"), ("LLIM -20", "air limits"), ("COOL 0", "compressor")],
)
def test_a_machine_that_cannot_get_there_says_why(connect, panel, cause):
    source, bench = connect()
    bench.meddle(panel)
    with pytest.raises((InstrumentError, Refused), match=cause):
        source.settle(-40)
    assert bench.clock.now() < 5


def test_only_resting_returns_to_ambient(connect):
    source, bench = connect()
    source.settle(125)
    source.make_safe()
    bench.clock.wait(600)
    assert sample_celsius(bench) == pytest.approx(125)
    source.rest()
    bench.clock.wait(600)
    assert sample_celsius(bench) == pytest.approx(25)
    assert (bench.emulator.settings["FLOW"], bench.emulator.settings["HEAD"]) == (1, 1)


def test_settling_can_be_stopped(connect):
    source, bench = connect()
    bench.clock.should_stop = lambda: bench.clock.now() > 9
    with pytest.raises(Aborted):
        source.settle(125)
    assert bench.clock.now() < 12


def test_faults_are_named_once(connect):
    source, bench = connect()
    bench.emulator.queue_error(8 | 16)
    assert source.errors() == [(8, "low air flow"), (16, "low air pressure")]
    assert source.errors() == []


def test_no_fault_gives_a_wrong_temperature(connect, fault):
    for position in range(36):
        source, bench = connect(soak=0)
        bench.cable.inject(fault, position)
        with suppress(InstrumentError):
            source.settle(27)
            assert sample_celsius(bench) == pytest.approx(27, abs=1.1)
        assert bench.cable.struck
        assert source.temperature() == pytest.approx(sample_celsius(bench), abs=0.1)
