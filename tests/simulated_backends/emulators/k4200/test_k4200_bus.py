"""Framing, status and errors: literal conversations, an outside client and arbitrary input."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymeasure.adapters import Adapter
from pymeasure.instruments.keithley import Keithley4200

from simulated_backends.emulators.k4200.syntax import TABLE, engineering


def test_replies_seen_on_real_units(make_rig):
    assert make_rig(version="8.2-SP4", terminator="\r\n").raw("ID") == b"KI4200 V8.2-SP4\r\n\0"
    identity = make_rig(version="1.12").ask("*IDN?")
    assert re.fullmatch(r"KEITHLEY INSTRUMENTS,KI4200A,\d+,V1\.12", identity)
    rpms = {n: n for n in range(1, 5)}
    rig = make_rig(smus=5, pulse_cards=2, rpms=rpms, cvu=False, preamplifiers=False)
    assert rig.ask("*OPT?") == "SMU1,SMU2,SMU3,SMU4,SMU5,PMU1RPM1-2,PMU2RPM1-2"
    assert rig.raw(":ERROR:LAST:GET") == b"\0"
    assert engineering(-14.74702e-12, 7) == "-14.74702E-12"
    assert engineering(2.994974e-9, 7) == " 2.994974E-09"
    assert engineering(999.99999e-6, 7) == " 1.000000E-03"


def test_an_unknown_command_is_acknowledged_and_flagged(rig):
    assert rig.raw("XX9") == b"ACK\0"
    assert [rig.ask("SP"), rig.ask("SP")] == ["66", "0"]
    assert [rig.ask(":ERROR:LAST:GET") for _ in range(2)] == ["KXCI command error. (-992)"] * 2


def test_a_bad_argument_sets_no_status_bit(make_rig):
    rig = make_rig(preamplifiers=False)
    assert rig.error("RG 1, 1e-09") == -993
    assert rig.ask("SP") == "0"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("us", -992),
        ("DE;DV1,0,1,0.001", -989),
        ("US;RP PMU1-1, 2", -989),
        ("US;DV1,0,0.30000000000000004,0.001", -993),
        ("US;DV1,0,nan,0.001", -993),
        ("US;DV1,0,1", -993),
        ("US;TI3", -993),
        ("EM 0,0;IT4,1,1,1", -993),
        ("EM 1,0;IT4,1,1,1", 0),
        ("EX lib module(1;IT9;2)", -992),
    ],
)
def test_error_codes(rig, message, code):
    assert rig.error(message) == code


@pytest.mark.parametrize("version", ["1.12", "1.9", "9.1"])
@pytest.mark.parametrize("message", [":PMU:OUTPUT:STATE 1, 0", ":ERROR:LAST:GET"])
def test_older_units_lack_the_colon_commands(make_rig, version, message):
    rig = make_rig(version=version)
    assert [rig.ask(message), rig.ask("SP")] == ["ACK", "66"]


def test_only_a_nul_ends_a_message_or_a_reply(rig):
    rig.emulator.write(b"ID\n")
    with pytest.raises(TimeoutError):
        rig.emulator.read(100, 1)
    rig.emulator.write(b"\0")
    with pytest.raises(TimeoutError):
        rig.emulator.read(100, 1, b"\n")
    assert rig.emulator.read(3, 1, b"\0").data == b"KI4"
    assert rig.emulator.read(100, 1, b"\0").data == b"200A V1.13\0"


def test_an_unread_frame_shifts_later_ones_until_the_socket_closes(rig):
    rig.emulator.write(b"BC\0")
    assert [rig.ask("ID"), rig.ask("SP")] == ["ACK", "KI4200A V1.13"]
    rig.emulator.hang_up()
    assert rig.ask("ID") == "KI4200A V1.13"


def test_gpib_has_no_acknowledgement_and_a_serial_poll(make_rig):
    unit = make_rig(ethernet=False).emulator
    unit.write(b"XX9\r\n")
    with pytest.raises(TimeoutError):
        unit.read(100, 1)
    assert [unit.status_byte(), unit.status_byte()] == [66, 0]
    unit.write(b"ID")
    assert unit.read(100, 1) == (b"KI4200A V1.13\r\n", True)
    unit.write(b"DR1;US;TI1\n")
    assert unit.status_byte() == 65


def test_a_queued_error_shows_in_both_places(rig):
    rig.emulator.queue_error(-992)
    assert (rig.ask("SP"), rig.ask(":ERROR:LAST:GET")[-6:]) == ("66", "(-992)")


def test_the_seed_fixes_the_bytes(make_rig):
    message = "US;DV2,0,0,0.01;DV1,0,1,0.01;TI1"
    first, again, other = (make_rig(seed=n).route(2).raw(message) for n in (1, 1, 2))
    assert first == again != other


class RigAdapter(Adapter):
    def __init__(self, rig):
        super().__init__()
        self.emulator = rig.emulator

    def _write(self, command):
        self.emulator.write(command.encode() + b"\0")

    def _read(self):
        return self.emulator.read(2**31, 1, b"\0").data.decode().removesuffix("\0")


@pytest.mark.parametrize("terminator", ["", "\r\n"])
def test_pymeasure_measures_a_resistor(make_rig, terminator):
    rig = make_rig(rpms={}, terminator=terminator)
    unit = Keithley4200(RigAdapter(rig))
    assert unit.id == "KI4200A V1.13"
    unit.smu2.voltage_setpoint = (0, 0, 1e-3)
    unit.smu1.voltage_setpoint = (0, 0.1, 1e-3)
    assert unit.status == 0
    assert unit.smu1.current == pytest.approx(1e-5, rel=1e-3)
    assert unit.status == 1
    unit.smu1.current_setpoint = (0, -2e-5, 5)
    assert unit.smu1.voltage == pytest.approx(-0.2, rel=2e-3)
    unit.smu1.disable()
    unit.smu2.disable()
    assert not rig.emulator.outputs_on


FIELDS = [
    "0",
    "1",
    "1",
    "1",
    "2",
    "3",
    "-1",
    "0.5",
    "1e-6",
    "1e-300",
    "1e300",
    "'I1'",
    "PMU1-1",
    "",
]
COMMANDS = st.builds(
    lambda header, fields: f"{TABLE[header].page or ''};{header} {','.join(fields)}".encode(),
    st.sampled_from(sorted(TABLE)),
    st.lists(st.sampled_from(FIELDS), max_size=6),
)


@given(st.lists(COMMANDS | st.binary(max_size=12), max_size=15), st.booleans())
def test_no_message_crashes_it(make_rig, messages, ethernet):
    rig = make_rig(ethernet=ethernet)
    for message in [*messages, b":PMU:ABORT", b"*RST"]:
        rig.emulator.write(message + b"\0" * ethernet)
    rig.emulator.clear()
    rig.emulator.write(b"ID" + b"\0" * ethernet)
    assert b" " in rig.emulator.read(100, 0).data
    assert not rig.emulator.outputs_on
