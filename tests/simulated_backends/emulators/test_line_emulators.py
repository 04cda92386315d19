"""The temperature source, oscilloscopes and matrices, as any controller on the bus sees them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymeasure.adapters import Adapter
from pymeasure.instruments.keysight import KeysightDSOX1102G
from pymeasure.instruments.temptronic import ATS525

from instruments.core.clock import VirtualClock
from simulated_backends.circuit.amplifier import TransimpedanceAmplifier
from simulated_backends.circuit.sample import Circuit, Drive
from simulated_backends.devices.resistor import Resistor
from simulated_backends.emulators.matrices.b2200 import B2200Emulator
from simulated_backends.emulators.matrices.k707b import Keithley707BEmulator
from simulated_backends.emulators.scopes.base import ScopeEmulator
from simulated_backends.emulators.scopes.infiniivision import InfiniiVisionEmulator
from simulated_backends.emulators.scopes.tektronix import TektronixEmulator
from simulated_backends.emulators.temptronic import TemptronicEmulator

pytestmark = pytest.mark.filterwarnings("ignore:It is not known whether:FutureWarning")


class Bus(Adapter):
    """A scope on it sees 0.5 V."""

    def __init__(self, kind):
        super().__init__()
        self.clock, rng = VirtualClock(), np.random.default_rng(1)
        self.circuit = Circuit(Resistor(resistance=1e8), {"top": 0, "bottom": 1}, rng)
        self.circuit.drives |= {"top": Drive(0.5), "bottom": Drive(0.0)}
        if issubclass(kind, ScopeEmulator):
            amplifier = TransimpedanceAmplifier(self.circuit, rng, 1e8, 7e3, 0.0)
            self.emulator = kind(amplifier, self.clock, rng, 1)
        else:
            self.emulator = kind(self.circuit, self.clock)

    def _write(self, command):
        self.emulator.write(f"{command}\r\n".encode("latin-1"))

    def _read(self):
        return self.emulator.read(2**31, 2).data.decode("latin-1").removesuffix("\n")

    def ask(self, line):
        self.write(line)
        return self.read()

    def errors(self):
        return list(iter(lambda: int(self.ask(":SYST:ERR?").split(",")[0]), 0))


@pytest.mark.parametrize(
    ("line", "codes"),
    [
        (":ROUT:CLOS:LIST (@00101)", []),
        ("route:close (@101, 00203:00205)", []),
        (":ROUT:CONN:RULE ALL,FREE;SEQ ALL,BBM;*CLS;RULE 0,sroute;:OPEN:CARD 0", []),
        (":ROU:CLOS (@00101)", [-113]),
        (":CONNE:RULE 0,FREE", [-113]),
        (":CONN:RULE 0,FREE;OPEN:CARD 0", [-113]),
        (":CONN:RULE 0", [-109]),
        (":OPEN:CARD 0,1", [-108]),
        (":CONN:RULE 0,SRO", [-224]),
        (":CLOS (@01501)", [-222]),
        (":CLOS (@10101)", [-222]),
        (":BIAS? ALL", [-104]),
        (":BIAS 0,1;:AGND 0,1", [-221]),
        (":BIAS 0,1;:CLOS (@01001)", [-221]),
        ("*IDN?\n*WAI", [-410]),
    ],
)
def test_scpi_rules(line, codes):
    bus = Bus(B2200Emulator)
    bus.write(line)
    assert bus.errors() == codes


def test_a_bad_query_gets_no_reply():
    bus = Bus(InfiniiVisionEmulator)
    with pytest.raises(TimeoutError):
        bus.emulator.read(99, 0)
    with pytest.raises(TimeoutError):
        bus.ask(":WAV:NOTHING?")
    assert bus.clock.now() == 2
    assert (bus.ask("*ESR?;*ESR?"), bus.errors()) == ("36;0", [-113, -420])


def test_b2200_rules_and_modes():
    bus, states = Bus(B2200Emulator), []
    bus.emulator.on_change = states.append
    assert bus.ask(":CLOS (@00101,00201);:OPEN? (@00101:00102)") == "0,1"
    bus.write("*RST;:CONN:RULE 0,SROU;:CLOS (@00101);:CLOS (@00201)")
    bus.write(":CONN:SEQ 0,MBBR;:CLOS (@00301)")
    both = {(1, 1), (2, 1)}
    assert states == [both, set(), {(1, 1)}, set(), {(2, 1)}, {(2, 1), (3, 1)}, {(3, 1)}]
    assert bus.circuit.time > 0
    bus.write(":BIAS:CHAN:DIS:CARD 0;:BIAS:CHAN:ENAB (@00101,00102);:BIAS 0,1")
    assert bus.ask(":CLOS:CARD? 0") == "(@00301,01002)"
    assert bus.ask("*RST;:FUNC NCON;:CLOS (@20105);:CLOS:CARD? 2") == "(@20105)"
    assert bus.emulator.closed == {(1, 17)}


def test_707b_statements():
    bus = Bus(Keithley707BEmulator)
    assert bus.ask('print(channel.getclose("allslots"))') == "nil"
    bus.write("channel.close('1A01:1A03, 2B12')\nchannel.open(\"1A02\")")
    assert bus.ask('print(channel.getclose("slot1"))') == "1A01;1A03"
    bus.write('channel.exclusiveclose("2B12")\nchannel.close("1A01,1J01")\n:SYST:ERR?')
    assert bus.emulator.closed == {(2, 24)}
    assert bus.ask("print(errorqueue.count)") == "2.00000e+00"
    assert bus.ask("print(errorqueue.next())").startswith("-2.86000e+02\t")


def test_the_sample_lags_a_ramp_and_the_status_is_briefly_stale():
    bus = Bus(TemptronicEmulator)
    bus.write("FLOW 1")
    bus.clock.wait(31)
    assert (bus.ask("TEMP?;TECR?"), bus.circuit.players) == ("25;1", [])
    assert bus.ask("RAMP 6;SETP 85;TECR?") == "1"
    bus.clock.wait(30)
    assert bus.ask("TECR?") == "2"
    bus.circuit.catch_up(bus.clock.now())
    lagging = 0.1 * (30 - 15 * (1 - math.exp(-30 / 15)))
    assert bus.circuit.temperature == pytest.approx(298.15 + lagging)
    bus.write("SETP -61")
    assert bus.ask("SETP?;*ESR?") == "85;16"


def test_infiniivision_transfers():
    bus = Bus(InfiniiVisionEmulator)
    assert bus.ask(":WAVeform?") == (
        ":WAV:UNS 1;VIEW MAIN;BYT MSBF;FORM BYTE;POIN +1000;SOUR CHAN1;SOUR:SUBS NONE"
    )
    bus.write(":WAV:POIN:MODE RAW;:WAV:POIN MAX")
    assert bus.errors() == [-222]
    assert bus.ask(":DIG CHAN1;:WAV:POIN MAX;POIN?;POIN:MODE NORM;:WAV:POIN?") == "+1000000;+62500"
    bus.write(":CHAN1:PROB 1;RANG 0.7;:WAV:POIN 1000;:DIG")
    assert bus.ask(":WAV:DATA?") == "#800001000" + "\xff" * 1000


def test_a_single_shot_waits_for_a_trigger():
    bus = Bus(InfiniiVisionEmulator)
    assert bus.ask(":CHAN1:PROB 1;:TIM:RANG 2;:SING;:AER?;:TRIG:FORC") == "+0"
    bus.clock.wait(9)
    assert bus.ask(":AER?;:OPER:COND?;:TRIG:FORC") == "+1;+8"
    bus.clock.wait(1)
    assert bus.ask(":AER?;:OPER:COND?") == "+0;+0"


def test_tektronix_traps():
    bus = Bus(TektronixEmulator)
    assert bus.ask("ACQ:MOD?") == ":ACQUIRE:MODE SAMPLE"
    bus.write("HEAD OFF;:HOR:RECO 90000;:ACQ:STOPA SEQ;STATE ON")
    assert bus.ask("*OPC?;:HOR:RECO?;:WFMO:NR_P?") == "1;100000;10000"
    assert bus.ask("DAT:WID 2;:CURV?").startswith("#520000")
    with pytest.raises(TimeoutError):
        bus.ask("DAT:SOU CH2;:WFMO:NR_P?")
    assert bus.ask("ALLEV?").startswith("1,")
    assert bus.ask("*ESR?;ALLEV?") == '20;221,"Settings conflict",420,"Query UNTERMINATED"'


def test_pymeasure_dsox1102g():
    bus = Bus(InfiniiVisionEmulator)
    scope = KeysightDSOX1102G(bus)
    scope.ch1.setup(probe_attenuation=1, scale=0.05, offset=0.45, coupling="dc", display=True)
    scope.timebase_setup(mode="main", offset=0, horizontal_range=0.1)
    assert scope.ch1.current_configuration["RANG"] == 0.4
    assert scope.timebase["MAIN:RANG"] == 0.1
    running, _ = scope.download_data("channel1", 1000)
    scope.acquisition_type = "average"
    scope.digitize("channel1")
    averaged, preamble = scope.download_data("channel1", 1000)
    assert (running.mean(), averaged.mean()) == pytest.approx((0.5, 0.5), abs=1e-3)
    assert running.std() / averaged.std() == pytest.approx(math.sqrt(8), rel=0.15)
    assert (preamble["type"], preamble["points"], preamble["xincrement"]) == ("AVERAGE", 1000, 1e-4)
    assert bus.errors() == []


def test_pymeasure_ats525(monkeypatch):
    bus = Bus(TemptronicEmulator)
    monkeypatch.setattr("time.sleep", bus.clock.wait)
    source = ATS525(bus).configure().start().set_temperature(-50).wait_for_settling()
    assert source.temperature == pytest.approx(-50, abs=1)
    assert bus.circuit.temperature == pytest.approx(223.15, abs=1)
    source.shutdown()
    assert bus.ask("*ESR?") == "0"


HEADERS = {
    TemptronicEmulator: "SETP SETN RAMP WNDW SOAK FLOW HEAD LLIM TEMP? TECR? TESR? *RST",
    InfiniiVisionEmulator: "CHAN1:RANG CHAN1:PROB CHAN1:OFFS CHAN1:LAB CHAN1? TIM:SCAL TIM:POS RUN "
    "STOP SING DIG AUT TRIG:FORC AER? WAV:POIN WAV:POIN? WAV:PRE? WAV:DATA? WAV:FORM *RST",
    TektronixEmulator: "CH1:SCA CH1:OFFS CH1:TER HOR:SCA HOR:POS ACQ:STATE ACQ:STOPA TRIG DAT:STAR "
    "DAT:STOP TRIG:STATE? WFMO:XZE? CURV? ALLEV? *ESR? *OPC? *RST",
    B2200Emulator: "CLOS OPEN CLOS? CLOS:CARD? OPEN:CARD FUNC BIAS BIAS:PORT COUP COUP:PORT *RST",
    Keithley707BEmulator: "channel.close channel.open print(channel.getclose reset() *IDN?",
}
VALUES = "0 1 -1 1e308 1e-320 1e999 nan MAX ASC SEQ FORC NCON ALL 0,1 0,-1 0,'1,13' (@01348) (@) "
VALUES += '(@00101:01448) "é" ("1A01:1H12") ("allslots")) ("") \' ('


@pytest.mark.parametrize("kind", HEADERS)
@given(data=st.data())
def test_no_message_crashes_an_emulator(kind, data):
    bus = Bus(kind)
    if kind is InfiniiVisionEmulator:
        bus.write(":TIM:RANG 1e-6")  # a short record, to be quick
    value = st.sampled_from(["", *VALUES.split()])
    command = st.builds(
        "{}{}{}".format, st.sampled_from(HEADERS[kind].split()), st.sampled_from([" ", ""]), value
    )
    messages = st.one_of(command.map(str.encode), st.binary(max_size=20))
    for message in data.draw(st.lists(messages, max_size=15)):
        bus.emulator.write(message + b"\n")
        bus.clock.wait(1)
    assert bus.ask("*IDN?") == bus.emulator.identity
