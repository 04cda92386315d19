"""Framing, buffers, errors and system commands."""

import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from instruments.core.clock import WallClock
from simulated_backends.emulators.b1500.syntax import _TABLE

SWEEP = "MM 2,3;WT 0,0.01;WV 3,1,0,0.5,1.5,101,0.001"


def test_replies_captured_from_a_real_unit(make_rig):
    models = ["B1525A", "B1530A", "B1530A", "B1517A", "B1517A", "B1517A", "B1511B", "B1520A"]
    rig = make_rig(wiring={}, modules=dict(enumerate(models, 1)))
    assert re.fullmatch(rb"Agilent Technologies,B1500A,\w+,A\.06\.02[.\d]+\r\n", rig.raw("*IDN?"))
    assert rig.ask("UNT?") == ";".join(f"{model},0" for model in models) + ";0,0;0,0"
    assert rig.ask("*OPC?") == "1"
    assert rig.ask("ERRX?") == '+0,"No Error."'
    assert rig.ask("DV 1,0,0.1,0.001", "ERRX?") == '+153,"No module for the specified channel."'
    assert rig.ask("*CLS", "ERRX?") == '+100,"Undefined GPIB command."'
    assert rig.ask("LOP?") == "LOP00,00,00,00,00,00,00,00,00,00"
    assert (rig.ask("*LRN? 1"), rig.ask("*LRN? 4")) == ("CL101;CL102", "CL4")
    assert rig.ask("CN 4,5,6", "LOP?") == "LOP00,00,00,01,01,01,00,00,00,00"
    assert rig.ask("*LRN? 4") == "DV4,200,+00.0000E+00,+100.000E-06,0,16"
    assert re.fullmatch(r"NDI[+-]000\.\d\d[05]E-12", rig.ask("AV 10,1", "TI 4,10"))


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (":SOUR:VOLT 1", 100),
        ("DV 3,0,1V", 102),
        ("DV 3,0,nan", 102),
        ("DV 3,0", 103),
        ("FMT 21;TSC 1", 103),
        ("DV 3,0,101,1e-3", 120),
        ("WV 3,1,0,0,1,10002,1e-3", 120),
        ("CMM 3,4", 120),
        ("AIT 1,3,0.001", 120),
        ("MT 0,5e-5,10", 120),
        ("MM 10,3,4;MT 0,1e-4,10;XE", 120),
        ("MM 10,3,4;MT 0,2e-4,50001;XE", 120),
        ("ERSSP 0,1", 120),
        ("CN 11", 121),
        ("MM 3,3,4", 122),
        ("DV 3,0,30,0.1", 123),
        ("RI 5,-9", 124),
        ("DV 3,-20,1,1e-3", 124),
        ("PI 3,0,-1e-6,1e-6,1", 126),
        ("WV 3,2,0,0,1,5,1e-3", 130),
        ("CN 3" + " " * 251, 150),
        ("DV 3,0,50,1e-3;CL 3", 151),
        ("CN 9", 153),
        ("TI 5", 200),
        ("MM 1,5;XE", 200),
        ("DI 3,0,1e-6", 201),
        ("RZ 3", 205),
        ("DV 3,0,1,0", 212),
        ("XE", 214),
        ("MM 2,3;XE", 220),
        ("MM 4,3;XE", 221),
        ("MM 5,3;WV 3,1,0,0,1,2;XE", 222),
        ("MM 2,3;WI 3,1,0,0,1e-6,2;XE", 223),
        ("MM 3,3;XE", 230),
        ("PT 0,0.01,0.011", 233),
        ("PT 0,2.1", 238),
        ("PT 0,0.0004", 239),
        ("TI 6", 321),
        ("FC 3,1000", 322),
        ("SER 101,2e6", 2101),
        ("SPPER 0.000000", 2103),
        ("SPRM 1,1000001", 2104),
        ("CN 102;SPV 102,1,0,21;SPUPD 102", 2105),
        ("SPT 101,1,0,1e-6,5e-9", 2106),
        ("CN 102;SPT 102,1,0,1e-7,9e-8;SRP", 2111),
        ("CN 102;SPT 102,1,0,9.8e-7,2e-8;SRP", 2112),
    ],
)
def test_rejections(live, line, code):
    live.write(line)
    assert live.errors() == [code]


def test_accepted_spellings(rig):
    rig.send("cn301", "DV 3, 0, 1E-1, .001", "CN 4" + " " * 250, "FMT21")
    assert rig.level(3) == pytest.approx(0.1)


def test_excess_digits_are_cut_off(live):
    live.send("DV 3,20,0.39999999999999997,1e-3")
    assert live.level(3) == pytest.approx(0.3999)


def test_a_trailing_semicolon_postpones_the_line(live):
    live.write("DV 3,0,1,1e-3;")
    assert live.level(3) == 0
    live.write("TSR")
    assert live.level(3) == 1


def test_a_rejected_query_times_out(rig):
    with pytest.raises(TimeoutError):
        rig.raw("*ESR?", timeout=2)
    assert rig.clock.now() == pytest.approx(2, abs=0.01)


def test_the_error_queue_holds_thirty(rig):
    rig.emulator.queue_error(305)
    rig.write(*["*CLS"] * 40)
    assert rig.emulator.status_byte() == 16 + 32
    assert rig.errors() == [305] + [100] * 29
    assert rig.ask("SPPER 0", "ERR?") == "999,0,0,0"


def test_the_last_query_reply_comes_before_data(live):
    live.write(SWEEP, "XE", "*IDN?", "*OPC?")
    assert live.emulator.read(16, 10).data == b"1\r\n"
    assert live.ask("NUB?") == "101"
    assert len(live.raw()) == 101 * 16 + 1


def test_data_can_be_read_while_a_sweep_runs(live):
    live.write(SWEEP, "XE")
    start = live.clock.now()
    first = live.emulator.read(10 * 16, 10)
    assert (len(first.data), first.end) == (160, False)
    assert live.clock.now() - start == pytest.approx(0.1, abs=0.02)
    assert not live.emulator.status_byte() & 16
    assert live.emulator.read(91 * 16 + 1, 10).end


def test_abort_keeps_the_points_taken_and_leaves_bias_on(live):
    live.write(SWEEP, "XE")
    live.clock.wait(0.5)
    assert 45 < len(live.ask("AB;CL").split(",")) < 52
    assert live.level(3) == 0.5


def test_abort_behind_another_command_needs_a_device_clear(live):
    live.write("FMT 21", SWEEP, "XE", "*OPC?", "AB")
    with pytest.raises(TimeoutError):
        live.raw(timeout=0.1)
    live.emulator.clear()
    assert not live.emulator.outputs_on
    assert live.circuit.drives == {}
    assert "FMT1,0" in live.ask("*LRN? 31")
    assert live.ask("NUB?") == "0"


@pytest.mark.parametrize("line", ["BC", "FMT 1"])
def test_discarding_data(live, line):
    assert live.ask("TI 3", "*OPC?") == "1"
    assert live.ask(line, "NUB?") == "0"


def test_unread_data_fills_the_buffer(live):
    live.write("MM 10,3;MT 0,1e-4,40000;XE;TI 3")
    assert live.errors() == [260]


def test_zero_and_restore(live):
    live.send("DV 3,0,1.5,1e-3", "DZ")
    assert live.level(3) == 0
    live.send("RZ")
    assert live.level(3) == 1.5


def test_interlock(live):
    live.send("DV 3,0,42,1e-2")
    live.emulator.interlock_open = True
    live.write("DV 3,0,43,1e-2", "DI 3,0,1e-6,50")
    assert (live.errors(), live.level(3)) == ([202, 202], 42)
    live.emulator.interlock_open = False
    live.write("DZ", "MM 2,3;WT 0,0.1;WV 3,1,0,0,50,51,1e-2", "XE")
    live.emulator.interlock_open = True
    assert not live.emulator.outputs_on
    assert live.errors() == [310]


def test_the_same_seed_gives_the_same_bytes(make_rig, fe_diode):
    first, again, other = (
        make_rig(fe_diode, seed=seed).raw("CN 3,4", "MM 2,3;WV 3,3,0,0,3,5", "XE")
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_on_the_wall_clock(make_rig):
    _, current = make_rig(clock=WallClock()).table(1, "CN 3,4", "MM 2,3;WV 3,1,0,0.1,0.3,3", "XE")
    assert current.ravel() == pytest.approx([1e-5, 2e-5, 3e-5], rel=0.003)


NUMBERS = ["0", "1", "2", "3", "4", "6", "10", "101", "-1", "-11", "1e-3", "1e-300", "1e300", ""]
COMMANDS = st.builds(
    lambda header, numbers: f"{header} {','.join(numbers)}",
    st.sampled_from(sorted(_TABLE)),
    st.lists(st.sampled_from(NUMBERS), max_size=8),
)


@given(st.lists(COMMANDS.map(str.encode) | st.binary(max_size=20), min_size=10, max_size=20))
def test_no_line_crashes_it(make_rig, lines):
    rig = make_rig(selectors={0: (3, 101)})
    rig.write("CN", "ERMOD 1;ERSSP 0,1;SPRM 1,1", SWEEP)
    for line in lines:
        rig.emulator.write(line)
    with contextlib.suppress(TimeoutError):
        rig.emulator.read(100, 0.01)
    rig.emulator.clear()
    assert rig.ask("ERRX?") == '+0,"No Error."'
