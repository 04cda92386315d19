"""User and system mode, on a resistor."""

import re

import numpy as np
import pytest

GROUND = "US;DV2,0,0,0.1"
SWEEP = ("DE", "CH1, 'V1', 'I1', 1, 1", "CH2,'V2','I2',3,3", "SS")
LISTED = ("SM", "DM2", "LI 'I1'", "MD")


def value(rig, query):
    return float(rig.ask(query)[3:])


def run(rig, *definition):
    rig.send("BC", *definition, "ME1")
    rig.clock.wait(1000)
    assert rig.ask("SP") == "1"


def test_user_mode_obeys_ohms_law(smus):
    smus.send(GROUND, "DV1,0,1.5,0.001")
    assert re.fullmatch(r"NAI 1[45]\d\.\d{4}E-06", smus.ask("TI1"))
    assert value(smus, "TI2") == pytest.approx(-1.5e-4, rel=5e-4)
    assert re.fullmatch(r"NAV 1\.\d\dE\+00", smus.ask("RS 3;TV1"))


def test_an_rpm_starts_in_pulse_mode_and_cuts_the_smu_off(rig):
    rig.send(GROUND, "DV1,0,1,0.001")
    assert abs(value(rig, "TI1")) < 1e-12
    assert value(rig.route(2), "TI1") == pytest.approx(1e-4, rel=5e-4)


def test_compliance_is_flagged_on_both_channels(smus):
    smus.send(GROUND, "DV1,0,2,1e-5")
    assert [smus.ask("TI1")[0], smus.ask("TI2")[0]] == ["C", "T"]
    assert value(smus, "TV1") == pytest.approx(0.1, abs=3e-4)
    smus.send("DI1,0,1e-3,2")
    assert smus.ask("TV1")[0] == "C"
    assert value(smus, "TI1") == pytest.approx(2e-4, rel=1e-3)


@pytest.mark.parametrize(("preamplifiers", "floor"), [(True, 1e-10), (False, 1e-7)])
def test_too_low_a_compliance_is_raised_silently(make_rig, preamplifiers, floor):
    rig = make_rig(preamplifiers=preamplifiers).route(2)
    rig.send(GROUND, "DV1,0,1,1e-12")
    assert value(rig, "TI1") == pytest.approx(floor, rel=2e-3, abs=0)


def test_a_fixed_range_overflows_and_a_lowest_range_does_not(smus):
    smus.send(GROUND, "RG 1,1e-6", "DV1,0,1,0.001")
    assert value(smus, "TI1") == pytest.approx(1e-4, rel=5e-4)
    assert smus.error("RI 1,1e-6,1e-3") == -993
    smus.send("RI 1,1e-6,1e-6")
    assert smus.ask("TI1")[0] == "C"
    smus.send("DV1,0,1,0.001")
    assert smus.ask("TI1")[0] == "V"
    assert value(smus, "TI1") > 1e37


@pytest.mark.parametrize(("speed", "noise", "seconds"), [(1, 3.16e-8, 0.01), (2, 1e-8, 0.03)])
def test_speed_trades_noise_for_time(smus, speed, noise, seconds):
    smus.send(GROUND, "DV1,0,5,0.001", f"IT{speed}")
    started = smus.clock.now()
    readings = [value(smus, "TI1") for _ in range(100)]
    assert np.std(readings) == pytest.approx(noise, rel=0.25)
    assert (smus.clock.now() - started) / 100 == pytest.approx(seconds, abs=2e-3)


@pytest.mark.parametrize(
    "setting", ["DV1,0,211,0.001", "DV1,5,3,0.001", "DV1,0,1,0.2", "DI1,10,1,1"]
)
def test_source_limits(smus, setting):
    assert smus.error("US", setting) == -993
    assert not smus.emulator.outputs_on


def test_an_open_interlock_takes_the_200_volt_range_away(smus):
    smus.send("US", "DV1,0,50,0.001")
    smus.emulator.interlock_open = True
    assert not smus.emulator.outputs_on
    assert [smus.error(f"DV1,{x},0.001") for x in ("0,50", "2,1", "0,20")] == [-993, -993, 0]


def test_voltage_channels_skip_the_voltmeters(make_rig):
    rig = make_rig(smus=5)
    assert [rig.ask("US;TI5")[:3], rig.ask("TV7")[:3], rig.error("TV5")] == ["NEI", "NGV", -993]


def test_remapped_channels_source_and_read_voltage(smus):
    smus.send("MP 1,VS1", "MP 2,VM1", "US", "DS1,0.7")
    assert smus.ask("*OPT?").startswith("VS1,VM1,")
    assert value(smus, "TV5") == pytest.approx(0.7, abs=1e-3)


def test_a_linear_sweep(smus):
    run(smus, "RS 6", *SWEEP, "VR1, -1, 1, 0.5, 0.001", "HT 1", "DT 0.1", *LISTED)
    assert smus.ask("DO 'V1'").startswith("N-1.00000E+00,N-500.000E-03,N 0.00000E+00,")
    statuses, currents = smus.readings("I1")
    assert statuses == "NNNNN"
    assert currents == pytest.approx(np.linspace(-1e-4, 1e-4, 5), rel=5e-4, abs=1e-11)
    times = [float(time) for time in smus.ask("DO 'CH1T'").split(",")]
    assert times[:2] == pytest.approx([1.13, 1.26])
    assert (smus.ask("RD 'V1',3"), smus.ask("RD 'V1',6")) == ("0.00000E+00", "0")


def test_a_log_sweep(smus):
    run(smus, *SWEEP, "VR2, 0.1, 1, 0.001", *LISTED)
    assert smus.readings("V1")[1] == pytest.approx(np.logspace(-1, 0, 11), rel=1e-4)


def test_a_current_that_is_not_listed_is_all_zeros(smus):
    run(smus, *SWEEP, "VL1,1,0.001,1,2", *LISTED)
    assert smus.readings("I2")[1].tolist() == [0, 0]
    run(smus, "SM", "DM1", "XN 'V1',1,0,1", "YA 'I2',1,0,1", "MD")
    assert smus.readings("I1")[1].tolist() == [0, 0]
    assert smus.readings("I2")[1] == pytest.approx([-1e-4, -2e-4], rel=1e-3)


def test_var1_varies_fastest(smus):
    stepped = ("DE", "CH2,'V2','I2',1,2", "SS", "VP 0,0.5,2,0.01")
    run(smus, *SWEEP, "VL1,1,0.001,1,2", *stepped, *LISTED)
    assert smus.readings("I1")[1] == pytest.approx([1e-4, 2e-4, 0.5e-4, 1.5e-4], rel=1e-3)


def test_the_output_stays_at_its_last_value_without_standby(smus):
    run(smus, *SWEEP, "VL1,1,0.001,1,2", *LISTED)
    assert smus.level("smu1") == 2
    smus.send("SS", "ST 1,1", "ST 2,1", "MD", "ME3")
    smus.clock.wait(1)
    assert not smus.emulator.outputs_on
    assert smus.readings("V1")[1].tolist() == [1, 2, 1, 2]


def test_exit_on_compliance(smus):
    run(smus, "EC 1", *SWEEP, "VL1,1,1.5e-4,1,2,3", *LISTED)
    assert smus.readings("I1")[0] == "NC"
    assert smus.ask("DO 'I1S'") == "N,C"


@pytest.mark.parametrize(("speed", "status", "interval"), [(1, "N", 0.01), (2, "L", 0.03)])
def test_sampling_keeps_time_or_says_that_it_cannot(smus, speed, status, interval):
    constant = ("DE", "CH1,'V1','I1',1,3", "SS", "VC1,1,0.001")
    run(smus, f"IT{speed}", *constant, "SM", "NR 5", "IN 0.01", "WT 2", *LISTED)
    assert smus.readings("I1")[0] == status * 5
    times = [float(time) for time in smus.ask("DO 'CH1T'").split(",")]
    assert times == pytest.approx(2 + interval * np.arange(1, 6))


def test_a_test_runs_as_the_clock_advances_and_can_be_stopped(smus):
    smus.send(*SWEEP, "VR1,1,10,1,0.01", "DT 1", *LISTED, "ME1")
    assert (smus.ask("SP"), smus.ask("RD 'I1',1")) == ("16", "0")
    smus.clock.wait(2.5)
    assert float(smus.ask("RD 'I1',2")) == pytest.approx(2e-4, rel=1e-3)
    assert (smus.ask("RD 'I1',3"), smus.level("smu1")) == ("0", 3)
    smus.send("ME4")
    smus.clock.wait(100)
    assert smus.readings("I1")[0] == "NN"


def test_data_ready_is_stale_without_a_buffer_clear(smus):
    smus.ask("US;TI1")
    smus.send(*SWEEP, "VL1,1,0.001,1", *LISTED, "ME1")
    assert smus.ask("SP") == "17"


def test_the_delimiter_may_be_the_terminator(make_rig):
    rig = make_rig(terminator="\n", delimiter="\n")
    rig.tell("RS 3", *SWEEP, "VL1,1,0.001,1,2", "MD", "ME1")
    rig.clock.wait(1)
    assert rig.raw("DO 'V1'") == b"N 1.00E+00\nN 2.00E+00\n\0"


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ("VR1,0,1.023,0.001,0.01", 0),
        ("VR1,0,1.024,0.001,0.01", -993),
        pytest.param("VL1,1,0.01" + ",1" * 4096, 0, id="4096 points"),
        pytest.param("VL1,1,0.01" + ",1" * 4097, -993, id="4097 points"),
        ("VL2,1,0.01,1", -993),
        ("VP 0,0.1,33,0.01", -993),
        ("DT 6.6", -993),
        ("SM;IN 0.009", -993),
        ("SM;LI 'IX'", -993),
        ("DE;CH1,'VOLTAGE','I1',1,1", -993),
        ("DE;CH1,V1,I1,1,1", -993),
        ("DE;CH1,'VS','IS',1,1;DO 'IS'", -993),
        ("MD;ME1", -993),
        ("ME1", -989),
    ],
)
def test_system_mode_limits(rig, setting, code):
    assert rig.error(*SWEEP, setting) == code
