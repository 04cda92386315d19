"""One contract over both oscilloscopes, then each against replies from real instruments."""

from contextlib import suppress

import numpy as np
import pytest
import pyvisa
from pyvisa_py.sessions import Session
from scipy.constants import k as boltzmann
from scipy.signal import welch

from instruments.core.errors import Aborted, InstrumentError, Refused
from instruments.core.requests import Bias
from instruments.core.wiring import Amplifier
from instruments.scopes import Clipped, Saturated
from instruments.scopes.infiniivision import InfiniiVision
from instruments.scopes.tektronix import Tektronix
from simulated_backends.circuit.amplifier import TransimpedanceAmplifier
from simulated_backends.circuit.sample import Drive
from simulated_backends.devices.resistor import Resistor
from simulated_backends.emulators.scopes.infiniivision import InfiniiVisionEmulator
from simulated_backends.emulators.scopes.tektronix import TektronixEmulator

UNITY = Amplifier(gain=1, bandwidth=1e6, noise=0)
EMULATORS = {InfiniiVision: InfiniiVisionEmulator, Tektronix: TektronixEmulator}


@pytest.fixture(params=EMULATORS)
def connect(request, wire):
    """By default 100 MΩ at 1e8 V/A, so that each volt of bias is a volt at the scope."""

    def make(volts=0.5, ohms=1e8, gain=1e8, channel=1):
        bench = wire(Resistor(resistance=ohms), volts)
        amplifier = TransimpedanceAmplifier(bench.circuit, bench.rng, gain, 7e3, 13e-15)
        link = bench.link(EMULATORS[request.param](amplifier, bench.clock, bench.rng, channel))
        table = Amplifier(gain=gain, bandwidth=7e3, noise=13e-15)
        return request.param(link, bench.clock, channel, table), bench

    return make


def by_model(scope, keysight, tektronix):
    return keysight if isinstance(scope, InfiniiVision) else tektronix


@pytest.mark.parametrize(("volts", "gain"), [(0.5, 1e8), (-0.5, 1e8), (0.5, -1e8), (8, 1e8)])
def test_a_record_is_the_current_through_the_device(connect, volts, gain):
    scope, _ = connect(volts, gain=gain, channel=3)
    record = scope.capture(0.1, 1000, 1e-10, volts / 1e8)
    assert record.current.dtype == np.float32
    assert record.current.mean() == pytest.approx(volts / 1e8, rel=1e-3, abs=0)


@pytest.mark.parametrize("points", [10, 4096, 100_000])
def test_a_record_has_its_full_length_and_takes_its_time(connect, points):
    scope, bench = connect()
    record = scope.capture(100, points, 2e-8)
    assert len(record.current) == points
    assert record.interval * points == pytest.approx(100, rel=by_model(scope, 1e-6, 0.6))
    assert 0 <= record.start < bench.clock.now() - record.interval * points


@pytest.mark.parametrize("rate", [1e3, 1e4, 1e6])
def test_thermal_noise_has_the_aliased_spectrum_of_one_pole(connect, rate):
    scope, _ = connect(volts=0, ohms=1e4)
    record = scope.capture(1e5 / rate, 100_000, 1.7e-9)
    frequency, density = welch(record.current * 1e12, 1 / record.interval, nperseg=1024)
    images = frequency[:, None] + rate * np.arange(-1000, 1000)
    folded = np.sum(1 / (1 + (images / 7e3) ** 2), axis=1)
    ratio = (density / (4 * boltzmann * 298.15 / 1e4 * 1e24 * folded))[2:100]
    assert [band.mean() for band in np.array_split(ratio, 4)] == pytest.approx([1] * 4, abs=0.1)


def test_the_floor_is_the_amplifier_the_scope_and_the_mains(connect):
    scope, bench = connect(volts=0)
    bench.circuit.drive("bottom", None)
    record = scope.capture(10, 100_000, 1e-10)
    amplifier = 13e-15**2 * 7e3 * np.pi / 2
    scope_own = (1.5e-4**2 + (0.01 / 200) ** 2 / 12) / 1e16
    assert record.current.std() == pytest.approx(np.sqrt(amplifier + scope_own), rel=0.03, abs=0)
    assert np.abs(np.fft.rfft(record.current))[1:].argmax() + 1 == 50 * 10


def test_a_step_of_bias_lands_in_its_place(connect):
    scope, bench = connect(volts=0.1)
    sleep = bench.clock.sleep

    def stepping(seconds):
        if bench.clock.now() > 5:
            sleep(2)
            bench.circuit.catch_up(bench.clock.now())
            bench.circuit.drive("top", Drive(0.5))
            bench.stepped_at, bench.clock.sleep = bench.clock.now(), sleep
        sleep(seconds)

    bench.clock.sleep = stepping
    record = scope.capture(10, 1000, 2e-8)
    seen_at = record.start + record.interval * np.argmax(record.current > 2.5e-9)
    assert seen_at == pytest.approx(bench.stepped_at, abs=2 * record.interval)


def test_whatever_the_last_user_left_is_put_right(connect):
    scope, bench = connect()
    bench.meddle(
        by_model(
            scope,
            ":CHAN1:DISP 0;INV 1;COUP AC;PROB 100;:ACQ:TYPE AVER;:TIM:MODE ROLL;POS 3;"
            ":WAV:FORM ASC;BYT LSBF;UNS 0;SOUR CHAN2;NONSENSE?",
            "SEL:CH1 0;:CH1:INV 1;COUP AC;POS 3;TER FIFTY;PRO:GAIN 0.1;:ACQ:MOD ENV;:VERB 0;"
            ":DAT:STAR 7;STOP 99;ENC SRP;SOU CH2;NONSENSE?",
        )
    )
    assert [abs(code) for code, _ in scope.errors()] == [113]
    record = scope.capture(0.1, 1000, 1e-9, 5e-9)
    assert record.current == pytest.approx(np.full(1000, 5e-9), abs=3e-11)


@pytest.mark.parametrize("mode", range(3))
def test_a_processed_record_is_refused(connect, mode):
    scope, bench = connect()
    modes = ["AVER", "PEAK", "HRES"], ["AVE", "PEAK", "HIR"]
    header, arming = by_model(scope, (":ACQ:TYPE", ":SING"), ("ACQ:MOD", "ACQ:STATE 1"))
    bench.meddle_at(arming, f"{header} {by_model(scope, *modes)[mode]}")
    with pytest.raises(InstrumentError, match="distorts noise"):
        scope.capture(0.1, 1000, 2e-8)


@pytest.mark.parametrize("volts", [0.5, -0.5])
def test_a_clipped_record_is_refused_until_the_span_is_wider(connect, volts):
    scope, _ = connect(volts)
    with pytest.raises(Clipped, match="Widen the span") as caught:
        scope.capture(0.1, 1000, 7e-9)
    assert not isinstance(caught.value, Saturated)
    assert len(scope.capture(0.1, 1000, 1.2e-8).current) == 1000


@pytest.mark.parametrize(("span", "centre"), [(4e-7, 0), (1e-8, 9.9e-8), (1e-8, 1.5e-7)])
def test_a_saturated_amplifier_is_refused(connect, span, centre):
    scope, _ = connect(volts=15)
    with pytest.raises(Saturated, match="100 nA"):
        scope.capture(0.1, 1000, span, centre)


@pytest.mark.parametrize(
    "request_", [(0, 100, 1), (1, 1, 1), (1, 100, 0), (1, 100, np.nan), (1e-6, 10**6, 2e-8)]
)
def test_an_impossible_record_is_refused(connect, request_):
    scope, _ = connect()
    with pytest.raises(Refused):
        scope.capture(*request_)


def test_a_long_capture_can_be_stopped(connect):
    scope, bench = connect()
    bench.clock.should_stop = lambda: bench.clock.now() > 1
    with pytest.raises(Aborted):
        scope.capture(400, 1000, 2e-8)
    scope.make_safe()
    assert not bench.emulator.acquiring
    before = bench.cost.bus_messages
    scope.make_safe()
    assert bench.cost.bus_messages == before


def test_no_fault_gives_a_wrong_or_old_record(connect, fault):
    scope, bench = connect()
    before = bench.cable.messages
    scope.capture(0.1, 100, 2e-8)
    for position in range(bench.cable.messages - before):
        bench.circuit.drive("top", Drive(volts := 0.5 * (-1) ** position))
        bench.cable.inject(fault, position)
        while not bench.cable.struck:
            with suppress(InstrumentError):
                current = scope.capture(0.1, 100, 2e-8).current
                assert current.mean() == pytest.approx(volts / 1e8, rel=0.02, abs=0)
        scope.errors()
    assert scope.capture(0.1, 100, 2e-8).current.mean() * volts > 0


def test_the_built_in_bench_records_an_smu_s_bias(rigged):
    bench, _ = rigged("sim:b1500:resistor")
    with bench, bench.holding(Bias("top", 5e-4, 1e-6)):
        record = bench.scope.capture(0.1, 1000, 1e-8, 5e-8)
    assert record.current.mean() == pytest.approx(5e-8, rel=0.05, abs=0)


def test_every_variant_gives_the_same_record(connect):
    for variant in connect()[1].emulator.known_variants:
        scope, bench = connect()
        bench.emulator.variants = {variant}
        for points in (1000, 60_000):
            record = scope.capture(0.2, points, 2e-8)
            assert len(record.current) == points
            assert record.current.mean() == pytest.approx(5e-9, rel=0.01, abs=0)
            since_start = bench.clock.now() - record.start
            assert 0 < since_start - points * record.interval < 0.6


def test_usb_without_a_device_clear_recovers_from_a_time_out(connect):
    def clear():
        raise pyvisa.VisaIOError(Session.clear(None))  # what its USB session inherits

    scope, bench = connect()
    bench.cable.clear = clear
    bench.cable.inject("time-out", 1)
    with pytest.raises(InstrumentError):
        scope.capture(0.1, 100, 2e-8)
    assert scope.capture(0.1, 100, 2e-8).current.mean() == pytest.approx(5e-9, rel=0.02, abs=0)


@pytest.mark.parametrize("model", ["MSO44", "MSO58", "MSO64B", "DPO7104", "MSO5204B", "MSO2024B"])
def test_other_tektronix_series_are_refused_on_connecting(scripted, model):
    with pytest.raises(InstrumentError, match="not a Tektronix 3000 or 4000"):
        scripted(Tektronix, {"*IDN?": f"TEKTRONIX,{model},C0,FV:1"}, 1, UNITY)


@pytest.mark.parametrize("model", ["MDO34", "MDO3024", "DPO3014", "MDO4104B-6", "MSO4054"])
def test_tektronix_series_that_have_the_commands_connect(scripted, model):
    scope, _ = scripted(Tektronix, {"*IDN?": f"TEKTRONIX,{model},C0,FV:1"}, 1, UNITY)
    assert model in scope.identity


def keysight_replies(codes, points=None):
    return {
        "*IDN?": "AGILENT TECHNOLOGIES,DSO-X 2024A,MY00000000,02.50.2019022736",
        ":SYST:ERR?": '+0,"No error"',
        ":STOP;*OPC?": "1",
        ":CHAN1:RANG?": "+8.0E+00",
        ":CHAN1:OFFS?": "+1.00000E+00",
        ":AER?": ["+0", "+0", "+1"],
        ":OPER:COND?": ["+4136", "+4128"],
        ":WAV:POIN MAX;*OPC?": "1",
        ":WAV:POIN?": "+500000",
        ":WAV:POIN 1000;POIN?": "+1000",
        ":WAV:PRE?": f"+1,+0,+{points or len(codes)},+1,+1E-03,-5E-01,+0,+1E-04,+1E+00,+32768",
        ":WAV:DATA?": b"#8%08d" % (2 * len(codes)) + np.array(codes, ">u2").tobytes(),
    }


def test_the_infiniivision_conversation(scripted):
    scope, script = scripted(InfiniiVision, keysight_replies([0x8000, 0x0A0A] * 500), 1, UNITY)
    record = scope.capture(1, 1000, 8, 1)
    assert record.current[:2] == pytest.approx([1, (0x0A0A - 32768) * 1e-4 + 1])
    assert [line for line in script.heard if not line.endswith("?") or ";" in line] == [
        *("*CLS", ":STOP;*OPC?", ":CHAN1:DISP 1", ":CHAN1:PROB 1", ":CHAN1:COUP DC"),
        *(":CHAN1:IMP ONEMeg", ":CHAN1:INV 0", ":TIM:MODE MAIN", ":TIM:REF CENTer", ":TIM:POS 0"),
        *(":ACQ:MODE RTIMe", ":ACQ:TYPE NORMal", ":TRIG:MODE EDGE", ":CHAN1:RANG 8;OFFS 1"),
        *(":TIM:RANG 1", ":SING", ":TRIG:FORC", ":WAV:SOUR CHANnel1", ":WAV:FORM WORD"),
        *(":WAV:BYT MSBFirst", ":WAV:UNS 1", ":WAV:POIN MAX;*OPC?", ":WAV:POIN:MODE RAW"),
        ":WAV:POIN 1000;POIN?",
    ]


@pytest.mark.parametrize(
    ("code", "cause"),
    [(0, "holes"), (1, "clipped"), (0x0100, "clipped"), (0xFF00, "clipped"), (0xFFFF, "clipped")],
)
def test_one_special_code_spoils_an_infiniivision_record(scripted, code, cause):
    scope, _ = scripted(InfiniiVision, keysight_replies([0x8000] * 999 + [code]), 1, UNITY)
    with pytest.raises(InstrumentError, match=cause):
        scope.capture(1, 1000, 8, 1)


@pytest.mark.parametrize(("points", "cause"), [(1000, "cut short"), (600, "not the whole record")])
def test_part_of_a_record_is_not_taken_for_the_whole(scripted, points, cause):
    scope, _ = scripted(InfiniiVision, keysight_replies([0x8000] * 600, points), 1, UNITY)
    with pytest.raises(InstrumentError, match=cause):
        scope.capture(1, 1000, 8, 1)


def test_an_infiniium_is_not_driven(scripted):
    with pytest.raises(InstrumentError, match="not a Keysight InfiniiVision"):
        scripted(InfiniiVision, {"*IDN?": "KEYSIGHT TECHNOLOGIES,DSOX92504A,0,6.2"}, 1, UNITY)


@pytest.mark.parametrize(
    ("interval", "step", "offset"),
    [("2.0E-10", "7.8125E-5", "1.0624E4"), ("400.0000E-12", "156.2500E-6", "0.0E+0")],
)
def test_published_tektronix_preambles(scripted, interval, step, offset):
    window = 1e4 * float(interval)
    replies = {
        "*IDN?": "TEKTRONIX,DPO4104,C000000,CF:91.1CT FV:v2.48",
        "*ESR?": "0",
        "CH1:SCA?": "500.0000E-3",
        "CH1:OFFS?": "0.0E+0",
        "HOR:RECO 10000;RECO?": "10000",
        f"HOR:SCA {window / 10:g};SCA?": f"{window / 10}",
        "ACQ:STATE 1;STATE?": "1",
        "TRIG:STATE?": ["ARMED", "REA", "TRIG"],
        "ACQ:STATE?": ["1", "0"],
        "WFMO:NR_P?": "10000",
        "WFMO:XIN?": interval,
        "WFMO:YMU?": step,
        "WFMO:YOF?": offset,
        "WFMO:YZE?": "0.0E0",
        "CURV?": b"#520000" + b"\n\0" * 10_000,
    }
    scope, script = scripted(Tektronix, replies, 1, UNITY)
    record = scope.capture(window, 10_000, 5)
    assert record.interval == float(interval)
    assert record.current[-1] == pytest.approx((2560 - float(offset)) * float(step))
    assert script.heard.index("DAT:STOP 10000") < script.heard.index("WFMO:NR_P?")
