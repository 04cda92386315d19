"""One contract over both matrices, then each against the replies that it may give."""

from contextlib import suppress

import numpy as np
import pytest

from instruments.core.errors import InstrumentError, Refused
from instruments.matrices.b2200 import B2200
from instruments.matrices.k707b import Keithley707B
from simulated_backends.emulators.matrices.b2200 import B2200Emulator
from simulated_backends.emulators.matrices.k707b import Keithley707BEmulator

EMULATORS = {B2200: B2200Emulator, Keithley707B: Keithley707BEmulator}
LEFT_BEHIND = {
    B2200: ":FUNC NCON;:CLOS (@10101,10201,20305);:CONN:RULE ALL,SROU;:BIAS ALL,1;:WRONG;*IDN?",
    Keithley707B: 'channel.close("1A01,1B01,2C05")\nwrong()\nprint(errorqueue.count)',
}
B2200_REPLIES = {
    "*IDN?": "AGILENT TECHNOLOGIES,B2200A,0,A.01.00",
    "*OPC?": "1",
    ":SYST:ERR?": '0,"No error"',
    ":CONN:RULE? 0": "FREE",
} | dict.fromkeys([":BIAS? 0", ":AGND? 0", ":COUP? 0"], "0")
GETCLOSE = 'print(channel.getclose("allslots"))'
K707B_REPLIES = {
    "*IDN?": "Keithley Instruments Inc., Model 707B, 0, 01.11a",
    "print(errorqueue.count)": "0.00000e+00",
}


@pytest.fixture(params=EMULATORS)
def connect(request, wire):
    """A matrix as a dead process left it. From then on, no output may ever have two inputs."""

    def make():
        bench = wire()
        link = bench.link(EMULATORS[request.param](bench.circuit, bench.clock))
        bench.meddle(LEFT_BEHIND[request.param])
        assert len(bench.emulator.closed) >= 3
        matrix = request.param(link, bench.clock)
        bench.states = []
        bench.emulator.on_change = bench.states.append
        made.append(bench.states)
        return matrix, bench

    made = []
    yield make
    for state in (state for states in made for state in states):
        assert len({output for _, output in state}) == len(state)


def relays(routes):
    return {(source, output) for output, source in routes.items()}


def test_connecting_opens_what_was_left_closed(connect):
    matrix, bench = connect()
    assert bench.emulator.closed == set()
    assert matrix.errors() == []


def test_only_the_relays_that_must_move_do_and_old_ones_open_first(connect):
    matrix, bench = connect()
    matrix.connect({1: 1, 2: 1, 13: 2})
    matrix.connect({1: 1, 2: 2, 13: 2})
    matrix.connect({1: 1, 2: 2, 13: 2})
    matrix.make_safe()
    kept = {(1, 1), (2, 13)}
    assert bench.states == [kept | {(1, 2)}, kept, kept | {(2, 2)}, set()]
    assert matrix.relay_operations == 3 + 2 + 3


def test_any_routes_follow_any_others(connect):
    matrix, bench = connect()
    rng = np.random.default_rng(1)
    for count in (48, 48, 5, 40, 0, 1):
        outputs = rng.permutation(48)[:count] + 1
        matrix.connect(routes := dict(zip(outputs, rng.integers(1, 9, count), strict=True)))
        assert bench.emulator.closed == relays(routes)


def test_a_relay_closed_at_the_panel_is_opened_first(connect):
    matrix, bench = connect()
    bench.emulator.move({(3, 1)})
    matrix.connect({1: 1})
    assert bench.emulator.closed == {(1, 1)}


def test_nothing_closes_on_a_relay_that_did_not_open(connect):
    matrix, bench = connect()
    matrix.connect({1: 1})
    move = bench.emulator.move
    bench.emulator.move = lambda closed, **order: move(closed | {(1, 1)}, **order)
    for action in (lambda: matrix.connect({1: 2}), matrix.make_safe):
        with pytest.raises(InstrumentError, match="input 1 to output 1 closed"):
            action()


@pytest.mark.parametrize("routes", [{0: 1}, {1: 0}, {1: 15}, {73: 1}, {1.5: 1}, {1: "A"}])
def test_a_wrong_port_sends_nothing_and_nor_does_an_idle_matrix(connect, routes):
    matrix, bench = connect()
    before = bench.cost.bus_messages
    with pytest.raises(Refused, match="has no"):
        matrix.connect(routes)
    matrix.make_safe()
    assert bench.cost.bus_messages == before


def test_errors_are_reported_once(connect):
    matrix, bench = connect()
    bench.emulator.queue_error(-222)
    bench.emulator.queue_error(3000)
    assert matrix.errors() == [(-222, "Data out of range"), (3000, "Device error")]
    assert matrix.errors() == []


def test_no_fault_joins_sources_or_leaves_relays_closed(connect, fault):
    for position in range(24):
        matrix, bench = connect()
        matrix.connect({1: 1, 2: 2})
        bench.cable.inject(fault, position)
        with suppress(InstrumentError):
            matrix.connect({1: 2, 2: 1})
            assert bench.emulator.closed == {(2, 1), (1, 2)}
        matrix.make_safe()
        assert bench.emulator.closed == set()


def test_the_b2200_conversation(scripted):
    closed = ["(@)", "(@00105)", "(@)", "(@00248,01005)"]
    matrix, script = scripted(B2200, B2200_REPLIES | {":CLOS:CARD? 0": closed})
    matrix.connect({5: 10, 48: 2})
    assert [line for line in script.heard if "?" not in line] == [
        *("*CLS", ":FUNC ACONfig", ":BIAS 0,0", ":AGND 0,0", ":COUP 0,0", ":CONN:RULE 0,FREE"),
        *(":OPEN:CARD 0", ":OPEN (@00105)", ":CLOS (@00248,01005)"),
    ]


@pytest.mark.parametrize("empty", ["", "@", "(@)"])
@pytest.mark.parametrize("reply", ["(@00248,01012)", "@248, 1012", "00248,01012\r"])
def test_b2200_channel_lists(scripted, empty, reply):
    matrix, _ = scripted(B2200, B2200_REPLIES | {":CLOS:CARD? 0": [empty, reply, "1"]})
    assert matrix.closed() == {(2, 48), (10, 12)}
    with pytest.raises(InstrumentError, match="out of step"):
        matrix.closed()


@pytest.mark.parametrize("separator", ";,")
def test_the_707b_conversation(scripted, separator):
    closed = ["nil", "1A03", "nil", f"1B03{separator}2H12"]
    matrix, script = scripted(Keithley707B, K707B_REPLIES | {GETCLOSE: closed})
    matrix.connect({3: 2, 24: 8})
    assert script.heard == [
        *("*IDN?", "errorqueue.clear()", 'channel.open("allslots")', GETCLOSE, GETCLOSE),
        *('channel.open("1A03")', GETCLOSE, "print(errorqueue.count)"),
        *('channel.close("1B03,2H12")', GETCLOSE, "print(errorqueue.count)"),
    ]
