"""The driver against scripted replies, among them those recorded from real instruments."""

import re
from collections import deque

import numpy as np
import pytest

from instruments.core.clock import VirtualClock
from instruments.core.errors import InstrumentError, Refused
from instruments.core.requests import (
    Bias,
    ImpedanceSweep,
    PulseTrain,
    Sampling,
    Spot,
    Sweep,
    Waveform,
)
from instruments.core.roles import Cost, Roles, Status
from instruments.core.wiring import Terminal
from instruments.k4200 import K4200, fill_roles
from instruments.k4200.replies import parse_column, parse_error, parse_samples, parse_spot
from instruments.transport.link import Link

SOCKET, GPIB = "TCPIP::127.0.0.1::1225::SOCKET", "GPIB0::17::INSTR"
OPTIONS = "SMU1,SMU2,SMU3,SMU4,SMU5,PMU1RPM1-2,PMU2RPM1-2"
IDENTITY = "KEITHLEY INSTRUMENTS,KI4200A,1234567,V"
TERMINALS = {
    "top": Terminal(smu=1, pulser=1),
    "bottom": Terminal(smu=2, pulser=2),
    "gate": Terminal(smu=3, pulser=3),
}
SQUARE = Waveform((0, 1e-6, 2e-6, 3e-6), {"top": (0, 1, 1, 0)}, sample_interval=1e-6)


class Script:
    """Answers from a table. A list is used up in turn, down to its last reply."""

    def __init__(self, replies=(), address=SOCKET, ending="", ack="ACK", version="1.13"):
        self.replies = {
            "ID": f"KI4200A V{version}",
            "*IDN?": IDENTITY + version,
            "*OPT?": OPTIONS,
            "SP": "0",
            ":ERROR:LAST:GET": "",
            ":PMU:TEST:STATUS?": "0",
        } | dict(replies)
        self.address, self.ending, self.ack = address, ending, ack
        self.nul = "\0" if address == SOCKET else ""
        self.heard, self.waiting = [], deque()

    def _reply(self, query):
        reply = self.replies[query]
        return reply if isinstance(reply, str) else reply.pop(0) if len(reply) > 1 else reply[0]

    def write_raw(self, message):
        assert message.endswith(b"\0" if self.nul else b"\r\n")
        command = message.decode().rstrip("\0\r\n")
        self.heard.append(command)
        if command in self.replies:
            self.waiting.append(self._reply(command) + self.ending + self.nul)
        elif self.nul:
            self.waiting.append(self.ack + self.nul)

    def read_raw(self):
        assert (self.read_termination or "") == self.nul
        if not self.waiting:
            raise TimeoutError
        return self.waiting.popleft().encode()

    def read_stb(self):
        assert not self.nul, "a socket has no serial poll"
        return int(self._reply("SP"))

    def clear(self):
        self.waiting.clear()

    close = clear

    def connect(self, terminals=TERMINALS):
        self.k4200 = K4200(Link(self.address, lambda: self, Cost()), VirtualClock())
        roles = Roles()
        fill_roles(roles, self.k4200, terminals)
        return roles

    def said(self):
        """The commands since the last call, without polls and error checks."""
        heard, self.heard = self.heard, []
        return [each for each in heard if not re.match(r"SP$|:ERROR|:PMU:TEST", each)]


def connected(replies=(), terminals=TERMINALS, **options):
    script = Script(replies, **options)
    roles = script.connect(terminals)
    script.said()
    return script, roles


@pytest.mark.parametrize("address", [SOCKET, GPIB])
@pytest.mark.parametrize("ending", ["", "\r", "\n", "\r\n"])
@pytest.mark.parametrize("ack", ["ACK", ""])
def test_a_spot_reading_in_every_framing(address, ending, ack):
    replies = {"TI1": ["NAI-14.74702E-12", "NAI 2.994974E-09"]}
    script, roles = connected(replies, address=address, ending=ending, ack=ack)
    first = roles.smu.spot(Spot("top", 0.1, 1e-3))
    script.said()
    second = roles.smu.spot(Spot("top", 0.1, 1e-3))
    assert (first.current["top"][0], second.current["top"][0]) == (-14.74702e-12, 2.994974e-9)
    assert script.said() == ["US", "DV1,0,0.1,0.001", "TI1", "US", "DV1,0,0,0.001"]


@pytest.mark.parametrize(
    ("model", "version", "software", "digitises"),
    [
        ("KI4200 V8.2-SP4", None, "KTEI 8.2", False),
        ("KI4200 V9.1-SP1", None, "KTEI 9.1", False),
        ("KI4200A V1.9.1", "1.9.1", "Clarius 1.9", False),
        ("KI4200A V1.12", "1.12", "Clarius 1.12", False),
        ("KI4200A V1.13", "1.13", "Clarius 1.13", True),
    ],
)
def test_generations(model, version, software, digitises):
    script = Script({"ID": model}, ending="\r\n", version=version or "")
    roles = script.connect()
    assert script.k4200.identity == (IDENTITY + version if version else model)
    assert ("*IDN?" in script.heard) == bool(version)
    assert (roles.digitiser is not None) == digitises == (":ERROR:LAST:GET" in script.heard)
    if not digitises:
        with pytest.raises(Refused, match=rf"Clarius 1\.13 or later.*{software}"):
            roles.pulser.check(SQUARE)


def test_connecting_skips_stale_replies_and_stops_everything():
    script = Script()
    script.waiting += ["ACK\0", "KI4200A V1.13\0", "NAI 2.994974E-09\0", "\0"]
    script.connect()
    said = script.said()
    assert said[0] == ":PMU:ABORT"
    assert said.index("ME4") < said.index(":PMU:OUTPUT:STATE 4, 0") < said.index("DV1")
    assert said[-7:] == ["DV1", "DV2", "DV3", "DV4", "DV5", "BC", "*RST"]
    assert not script.waiting


def test_4145_emulation_is_left():
    script = Script({"ID": ["ID HP4145B 1.1,1.0", "KI4200A V1.13"]})
    script.connect()
    assert "EM 1,0" in script.heard


def test_another_instrument_is_not_taken_for_a_4200():
    script = Script({"ID": "Agilent Technologies,B1500A,0,A.06.01"}, address=GPIB)
    with pytest.raises(InstrumentError, match="is not a Keithley 4200"):
        script.connect()
    assert set(script.heard) == {":PMU:ABORT", "ID"}


@pytest.mark.parametrize(
    ("terminal", "cause"),
    [
        (Terminal(smu=3), "names SMU 3"),
        (Terminal(pulser=3), "pulse channel 3"),
        (Terminal(cmu="high"), "capacitance unit"),
        (Terminal(smu=2, pulser=2), "with an RPM"),
        (Terminal(smu=1, pulser=1, selector=0), "belongs to the B1500A"),
    ],
)
def test_wiring_is_checked_against_the_cards(terminal, cause):
    with pytest.raises(Refused, match=cause):
        Script({"*OPT?": "HPSMUPA1,SMU2,VM1,PMU1RPM1"}).connect({"top": terminal})


def test_compliance_that_kxci_would_raise_is_refused():
    terminals = {"top": Terminal(smu=1), "bottom": Terminal(smu=2)}
    _, roles = connected({"*OPT?": "HPSMUPA1,SMU2"}, terminals)
    roles.smu.check(Bias("top", 1, 1e-9))
    roles.smu.check(Bias("top", 1, 1.0))
    for compliance in (1e-9, 1.0):
        with pytest.raises(Refused, match="100 nA to 105 mA"):
            roles.smu.check(Bias("bottom", 1, compliance))


def test_an_acknowledged_command_can_still_have_failed():
    script, roles = connected()
    script.replies[":ERROR:LAST:GET"] = ["KXCI argument error. (-993)", ""]
    with pytest.raises(InstrumentError, match=r"-993 \(KXCI argument error\)"):
        roles.smu.bias(Bias("top", 1, 1e-3))
    assert script.heard[-1] == ":ERROR:LAST:CLEAR"
    assert not any(each.startswith("DV") for each in script.heard)


def test_older_units_report_errors_in_the_status_byte():
    script, _ = connected(version="1.12")
    script.replies["SP"] = ["66", "0"]
    assert [code for code, _ in script.k4200.errors()] == [-992]
    assert script.k4200.errors() == []


@pytest.mark.parametrize(
    ("reply", "errors"),
    [
        ("", []),
        ("No error. (0)", []),
        ("KXCI command error. (-992)", [(-992, "KXCI command error")]),
    ],
)
def test_error_replies(reply, errors):
    assert parse_error(reply) == errors


def test_status_letters_and_overflow():
    column = parse_column(
        "N-1.00000E+00,C 1.0000E-03,T 2.0E-06,X 1.0E-09,V 1.0E+00,N 9.91E+37,L 1.0 E-03"
    )
    np.testing.assert_equal(column.values, [-1, 1e-3, 2e-6, 1e-9, np.nan, np.nan, 1e-3])
    assert column.status.tolist() == [0, 1, 2, 8, 4, 4, 0]


@pytest.mark.parametrize("reply", ["NAI 2.99", "NAI 2.994974E-0", "NBI 2.994974E-09", "ACK", ""])
def test_a_cut_or_foreign_reading_is_not_a_value(reply):
    with pytest.raises(ValueError, match=re.escape(reply) or "^$"):
        parse_spot(reply, 1)


def test_pmu_status_words():
    samples = parse_samples("1,2e-6,0,01010021;1,1e-5,1e-6,01010821;10,0,2e-6,01010221;", 3)
    np.testing.assert_equal(samples.voltage, [1, 1, np.nan])
    np.testing.assert_equal(samples.current, [2e-6, np.nan, 0])
    with pytest.raises(ValueError, match="0101"):
        parse_samples("1,2e-6,0,0101", 1)


@pytest.mark.parametrize("address", [SOCKET, GPIB])
@pytest.mark.parametrize("delimiter", [",", "\n", "\r", "\r\n"])
def test_a_sweep_under_a_standing_bias(address, delimiter):
    replies = {
        "DO 'CH1T'": delimiter.join(f"{n}.0000E-03" for n in range(4)),
        "DO 'I1'": delimiter.join(["N 0.0E+00", "C 1.0E-03", "C 1.0E-03", "N-1.00000E-09"]),
    }
    script, roles = connected(replies, address=address, ending="\n")
    roles.smu.bias(Bias("gate", 2, 1e-6), Bias("top", 0, 1e-3))
    script.said()
    (block,) = roles.smu.sweep(Sweep("top", 0, 1, 2, 1e-3, double=True))
    assert block.voltage.tolist() == [0, 1, 1, 0]
    assert block.current["top"].tolist() == [0, 1e-3, 1e-3, -1e-9]
    assert block.status.tolist() == [0, 1, 1, 0]
    assert " | ".join(script.said()) == (
        "US | DV1,0,0,0.001 | DE | CH1, 'V1', 'I1', 1, 1 | CH2 | CH3, 'V3', 'I3', 1, 3 | CH4 | "
        "CH5 | RG 3, 1E-06 | RG 1, 1E-07 | RS 7 | IT4, 1, 0, 0.05 | EC 0 | SM | DM2 | "
        "LI 'I3', 'I1' | BC | SS | VC3, 2, 1E-06 | VL1, 1, 0.001, 0,1,1,0 | ST 3, 0 | ST 1, 1 | "
        "HT 0 | DT 0 | MD | ME1 | DO 'CH1T' | DO 'I1' | US | DV1,0,0,0.001"
    )


def slow_test(live, letters):
    """Two samples a second apart, of which RD gives `live` while the test runs."""
    script, roles = connected(
        {
            "RD 'I1', 1": live,
            "RD 'CH1T', 1": "0.0E+00",
            "RD 'I1', 2": "0",
            "DO 'CH1T'": "N 0.0E+00,N 3.0E+00",
            "DO 'I1'": f"{letters[0]} 1.0E-06,{letters[1]} 2.0E-06",
        }
    )
    roles.smu.bias(Bias("top", 0, 1e-3))
    script.replies["SP"] = ["0"] * 3 + ["16"] * 4 + ["1"]
    return roles.smu.sample(Sampling("top", 0.1, 1e-3, 1.0, 2))


@pytest.mark.parametrize(("live", "sizes"), [("1.0E-06", [1, 1]), ("0", [2])])
def test_readings_come_once_whether_or_not_rd_works_during_a_test(live, sizes):
    blocks = list(slow_test(live, "NL"))
    assert [len(block) for block in blocks] == sizes
    assert np.concatenate([block.current["top"] for block in blocks]).tolist() == [1e-6, 2e-6]
    assert blocks[-1].status[-1] == Status.GAP


def test_a_flag_that_comes_after_its_reading_fails_the_run():
    with pytest.raises(InstrumentError, match="from number 1, as UNSETTLED"):
        list(slow_test("1.0E-06", "XN"))


@pytest.mark.parametrize(
    ("stopping", "stop", "gate_limit"), [(False, 1, 1e-3), (True, 60, 1e-3), (True, 1, 1e-6)]
)
def test_a_sweep_that_ends_early_for_an_unknown_cause_is_an_error(stopping, stop, gate_limit):
    _, roles = connected({"DO 'CH1T'": "0.0E+00", "DO 'I1'": "N 1.0E-06"})
    roles.smu.bias(Bias("gate", 1, gate_limit))
    with pytest.raises(InstrumentError, match="after 1 of 3 points"):
        list(roles.smu.sweep(Sweep("top", 0, stop, 3, 1e-3, stop_on_compliance=stopping)))


def test_a_pulse_borrows_the_terminals_at_0_v_and_a_read_takes_them_back():
    script, roles = connected({"TI1": "NAI 1.0E-06"})
    roles.smu.bias(Bias("bottom", 0, 1e-3), Bias("gate", 2, 1e-6), Bias("top", 0.2, 1e-3))
    script.said()
    roles.pulser.fire(PulseTrain("top", -3, 1.5, count=20000, period=2))
    said = script.said()
    assert said[:5] == [
        "US",
        "DV1,0,0,0.001",
        ":PMU:RPM:CONFIGURE PMU1-1, 0",
        ":PMU:RPM:CONFIGURE PMU1-2, 0",
        ":PMU:INIT 1",
    ]
    assert {
        ":PMU:RPM:CONFIGURE PMU2-1, 2",
        ":PMU:SARB:SEQ:TIME 1, 1, 2E-08, 0.74999999, 0.74999999, 2E-08, 0.49999998",
        ":PMU:SARB:SEQ:STARTV 1, 1, 0, -3, -3, -3, 0",
        ":PMU:SARB:SEQ:STOPV 1, 1, -3, -3, -3, 0, 0",
        ":PMU:SARB:SEQ:STOPV 2, 1, 0, 0, 0, 0, 0",
        ":PMU:SARB:WFM:SEQ:LIST 1, 1, 20000",
    } <= set(said)
    assert said[-2:] == [":PMU:OUTPUT:STATE 2, 1", ":PMU:EXECUTE"]
    roles.smu.spot(Spot("top", 0.1, 1e-3))
    assert script.said()[:4] == [
        ":PMU:OUTPUT:STATE 1, 0",
        ":PMU:OUTPUT:STATE 2, 0",
        ":PMU:RPM:CONFIGURE PMU1-2, 2",
        ":PMU:RPM:CONFIGURE PMU1-1, 2",
    ]


def test_two_letter_pulses():
    terminals = {"top": Terminal(smu=1, pulser=1), "bottom": Terminal(smu=2)}
    script, roles = connected(terminals=terminals, version="1.12")
    roles.pulser.fire(PulseTrain("top", 2, 50e-6, count=5, period=100e-6, edge=1e-6))
    assert " | ".join(script.said()) == (
        "SS | RP PMU1-1, 0 | PS 1 | SS | RP PMU1-1, 0 | PD 1, 1E6 | PV 1, 2, 0, 5, 0.2 | "
        "PT 1, 0.0001, 5E-05, 1E-06, 1E-06 | TS 1, 0 | PO 1, 1, 0 | PG 1, 0, 5"
    )


def test_a_record_shorter_on_one_channel_is_an_error():
    counts = {f":PMU:DATA:COUNT? {channel}": count for channel, count in enumerate("332", 1)}
    _, roles = connected(counts)
    with pytest.raises(InstrumentError, match="2 and 3 samples"):
        list(roles.digitiser.capture(SQUARE))


def test_the_cvu_reports_the_frequency_it_used():
    replies = {"*OPT?": "SMU1,CVU1", ":CVU:MEASZ?": ["1.0E-12,1.0E-06", "9.91E+37,9.91E+37"]}
    _, roles = connected(replies, {"top": Terminal(cmu="high"), "bottom": Terminal(cmu="low")})
    good, overflowed = roles.impedance.measure(ImpedanceSweep("top", (1.23e5, 1e6)))
    assert good.frequency[0] == 1e5
    assert good.impedance[0] == pytest.approx(1 / (1e-6 + 2j * np.pi * 1e5 * 1e-12))
    assert np.isnan(overflowed.impedance[0])
    assert overflowed.status[0] == Status.OVERFLOW


def test_make_safe_zeroes_the_drain_before_the_gate():
    script, roles = connected()
    roles.smu.bias(Bias("bottom", 0, 1e-3), Bias("gate", 2, 1e-6), Bias("top", 1, 1e-3))
    script.said()
    script.k4200.make_safe()
    assert [each for each in script.said() if each.startswith("DV")][:6] == [
        *("DV1,0,0,0.001", "DV3,0,0,1E-06", "DV2,0,0,0.001"),
        *("DV1", "DV3", "DV2"),
    ]


def test_make_safe_raises_without_confirmation_but_still_sends_its_commands():
    script, roles = connected(address=GPIB)
    roles.smu.bias(Bias("top", 1, 1e-3))
    del script.replies["ID"]
    with pytest.raises(InstrumentError, match="waiting for the reply to 'ID'"):
        script.k4200.make_safe()
    assert "DV1" in script.heard


def test_on_gpib_a_poll_that_overtakes_the_start_does_not_end_the_test():
    script = Script({"DO 'CH1T'": "N 0.0E+00", "DO 'I1'": "N 1.0E-06"}, address=GPIB)
    roles = script.connect()
    roles.smu.bias(Bias("top", 0, 1e-3))
    script.replies["SP"] = polls = ["0"] * 8 + ["16", "1", "0"]
    list(roles.smu.sweep(Sweep("top", 0.1, 0.1, 1, 1e-3)))
    assert polls == ["0"]


def test_fetched_readings_are_delivered_though_the_next_command_fails():
    script = Script({"DO 'CH1T'": "N 0.0E+00", "DO 'I1'": "N 1.0E-06"})
    roles = script.connect()
    script.replies["US"] = ["ACK", "AC"]
    blocks = roles.smu.sweep(Sweep("top", 0.1, 0.1, 1, 1e-3))
    assert next(blocks).current["top"].tolist() == [1e-6]
    with pytest.raises(InstrumentError, match="cut short"):
        next(blocks)
