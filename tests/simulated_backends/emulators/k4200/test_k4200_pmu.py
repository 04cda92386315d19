"""The pulse card, against Ohm's law, a threshold switch and the documented limits."""

from typing import ClassVar

import numpy as np
import pytest

from simulated_backends.devices.resistor import Resistor

OUTPUTS = (":PMU:OUTPUT:STATE 1, 1", ":PMU:OUTPUT:STATE 2, 1")
LOOP = 1e4 + 2 * 50


class Fuse(Resistor):
    """Counts its time above 0.5 V, and conducts ten times better once that passes `after`."""

    steady_for: ClassVar[float] = 0.0
    after: float = 1e9

    def create(self, level, rng):
        return {**super().create(level, rng), "dose": np.zeros_like(level)}

    def advance(self, cells, at, duration):
        return {"dose": cells["dose"] + duration * (at.voltage > 0.5)}

    def current(self, cells, at):
        return super().current(cells, at) * np.where(cells["dose"] > self.after, 10, 1)


def standard(rig, *extra, times="1e-4, 5e-5, 1e-7, 1e-7", amps=1e-3):
    rig.send(
        ":PMU:INIT 0",
        f":PMU:PULSE:TIMES 1, {times}",
        f":PMU:PULSE:TIMES 2, {times}",
        ":PMU:PULSE:TRAIN 1, 0, 1",
        f":PMU:MEASURE:RANGE 1, 2, {amps}",
        ":PMU:MEASURE:PIV 1, 1, 0",
        *OUTPUTS,
        *extra,
    )
    return rig


def arb(rig, *extra, width=1e-5, kind=1, window=(0.5, 1), loops=1, amps=1e-3):
    """A 1 V pulse on channel 1, measured on its top, with channel 2 at 0 V."""
    rig.send(
        ":PMU:INIT 1",
        f":PMU:MEASURE:RANGE 1, 2, {amps}",
        *(f":PMU:SARB:SEQ:TIME {n}, 1, 2e-8, {width}, 2e-8, 1e-6" for n in (1, 2)),
        ":PMU:SARB:SEQ:STARTV 1, 1, 0, 1, 1, 0",
        ":PMU:SARB:SEQ:STOPV 1, 1, 1, 1, 0, 0",
        ":PMU:SARB:SEQ:STARTV 2, 1, 0, 0, 0, 0",
        ":PMU:SARB:SEQ:STOPV 2, 1, 0, 0, 0, 0",
        f":PMU:SARB:SEQ:MEAS:TYPE 1, 1, 0, {kind}, 0, 0",
        f":PMU:SARB:SEQ:MEAS:START 1, 1, 0, {window[0] * width:g}, 0, 0",
        f":PMU:SARB:SEQ:MEAS:STOP 1, 1, 0, {window[1] * width:g}, 0, 0",
        *(f":PMU:SARB:WFM:SEQ:LIST {n}, 1, {loops:g}" for n in (1, 2)),
        *OUTPUTS,
        *extra,
    )
    return rig


def solver_calls(rig):
    """A call that only hands back the last answer does not count."""
    calls, solve = [], rig.circuit._solve

    def counted(sources):
        found = solve(sources)
        if not calls or found is not calls[-1]:
            calls.append(found)
        return found

    rig.circuit._solve = counted
    return calls


def test_spot_means_obey_ohms_law_behind_50_ohms(make_rig):
    rig = standard(make_rig(ohms=100), ":PMU:MEASURE:PIV 1, 1, 1", amps=1e-2)
    rig.execute()
    assert len(rig.ask(":PMU:DATA:GET 1").split(",")) == 8
    voltage, current, time, _ = rig.points()
    assert voltage == pytest.approx([0.75, 0], abs=5e-3)
    assert current == pytest.approx([5e-3, 0], abs=3e-5)
    assert time == pytest.approx([0.825 * 5e-5, 5e-5 + 0.825 * 5e-5], rel=0.01)
    assert rig.points(2)[1][0] == pytest.approx(-5e-3, abs=3e-5)
    assert float(rig.ask(":PMU:DATA:GET 1, 0, 1, IH")) == current[0]


def test_a_declared_load_of_50_ohms_doubles_an_open_level(make_rig):
    rig = standard(make_rig(ohms=1e7), ":PMU:LOAD 1, 50")
    rig.execute()
    assert rig.points()[0] == pytest.approx([2], abs=5e-3)


def test_the_status_field_is_the_one_seen_on_a_real_unit(make_rig):
    rig = standard(make_rig(ohms=1e6), amps=1e-5)
    rig.execute()
    assert rig.points()[3] == ["01010021"]


@pytest.mark.parametrize(("level", "digit"), [(1, "8"), (-1, "4")])
def test_a_range_overflows_and_limits_nothing(rig, level, digit):
    standard(rig, f":PMU:PULSE:TRAIN 1, 0, {level}", amps=1e-5).execute()
    assert rig.points()[3][0][5] == digit
    assert rig.points(2)[1][0] == pytest.approx(-level / LOOP, abs=1e-5)


def test_sweeps_run_inside_steps(rig):
    sweep = ":PMU:SWEEP:PULSE:AMPLITUDE 1, 1, 2, 1, 0, 1"
    standard(rig, sweep, ":PMU:STEP:DC 2, 0, 0.5, 0.5", ":PMU:MEASURE:RANGE 1, 0").execute()
    across = np.array([1, 2, 2, 1, 0.5, 1.5, 1.5, 0.5])
    assert rig.points()[1] == pytest.approx(across / LOOP, abs=1.5e-6)


def test_a_short_pulse_on_a_low_range_reads_low(make_rig):
    readings = []
    for width in (1e-5, 3e-4):
        rig = arb(make_rig(ohms=2e7), width=width, amps=1e-7)
        rig.execute()
        readings.append(rig.points()[1][0])
    assert readings[0] < 0.5 * 5e-8
    assert readings[1] == pytest.approx(5e-8, abs=1.25e-9)


def test_a_long_burst_gives_every_point_with_the_ranges_noise(rig):
    arb(rig, loops=2500).execute()
    _, current, time, _ = rig.points()
    assert np.diff(time) == pytest.approx(np.full(2499, 11.04e-6), rel=1e-4)
    assert current.mean() == pytest.approx(1 / LOOP, abs=1.5e-6)
    assert 300e-9 * 0.97 < current.std() < 330e-9
    assert rig.ask(":PMU:DATA:GET 1, 2498, 2048, V").count(";") == 1
    assert rig.error(":PMU:DATA:GET 1, 0, 2049") == -993


def test_an_averaged_burst_gives_one_point(rig):
    standard(rig, ":PMU:MEASURE:MODE 3", ":PMU:PULSE:BURST:COUNT 5").execute()
    assert rig.points()[1] == pytest.approx([1 / LOOP], abs=1e-6)


def test_a_billion_loops_deliver_their_whole_dose(make_rig):
    rig = arb(make_rig(Fuse(resistance=1e4)), kind=0, width=1e-6, loops=1e9)
    rig.execute(2100)
    assert rig.circuit.cells["dose"] == pytest.approx(1e9 * 1.02e-6, rel=2e-3)


def test_a_full_record_places_a_switching_event_within_a_sample(make_rig):
    rig = make_rig(Fuse(resistance=1e3, after=123.456e-6))
    calls = solver_calls(arb(rig, kind=2, width=327.68e-6, window=(0, 1), amps=0.2))
    rig.execute()
    _, current, time, _ = rig.points()
    assert len(time) == 65536
    # Half of the rising edge counts towards the dose, and the amplifier lags by a few ns.
    assert time[np.argmax(current > 3e-3)] == pytest.approx(123.456e-6 + 10e-9 + 5e-9, abs=6e-9)
    assert len(calls) < len(time) / 50


def test_a_standard_waveform_shows_the_width_at_half_height(rig):
    standard(rig, ":PMU:MEASURE:MODE 2", times="2e-6, 1e-6, 1e-7, 3e-7, 2e-7").execute()
    voltage, _, time, status = rig.points()
    assert time[voltage > 0.5][[0, -1]] == pytest.approx([0.25e-6, 1.25e-6], abs=6e-9)
    assert status[0][3] == "2"


def test_the_sample_rate_is_lowered_without_a_word(rig):
    arb(rig, kind=2, width=4e-4, window=(0, 1)).execute()
    assert rig.ask(":PMU:DATA:COUNT? 1") == "40000"
    first, second = map(float, rig.ask(":PMU:DATA:GET 1, 0, 2, T").split(";"))
    assert second - first == pytest.approx(10e-9)


def test_channels_may_keep_their_own_time(rig):
    own = ":PMU:SARB:SEQ:TIME 2, 1, 1e-5, 1e-5, 1e-5, 1e-5", ":PMU:SARB:WFM:SEQ:LIST 2, 1, 1"
    arb(rig, *own, loops=3).execute()
    assert rig.points()[1] == pytest.approx([1 / LOOP] * 3, abs=1.5e-6)


def test_an_open_relay_or_a_wrong_route_passes_no_current(make_rig):
    for setting in (":PMU:SARB:SEQ:SSR 2, 1, 0, 0, 0, 0", ":PMU:RPM:CONFIGURE PMU1-1, 2"):
        rig = arb(make_rig(), setting)
        rig.execute()
        assert rig.points()[1] == pytest.approx([0], abs=1.5e-6)


def test_load_line_compensation_applies_extra_pulses(make_rig):
    rig = standard(make_rig(Fuse(resistance=1e4)), ":PMU:LLEC:CONFIGURE 1, 1")
    rig.execute()
    assert len(rig.points()[0]) == 1
    assert rig.circuit.cells["dose"] > 2 * 5e-5


def test_outputs_come_on_at_execute_and_stay_on(rig):
    standard(rig, ":PMU:PULSE:TRAIN 1, 0.2, 1")
    assert not rig.emulator.outputs_on
    rig.execute()
    assert rig.level("pmu1") == pytest.approx(0.2, rel=1e-4)
    rig.send(":PMU:OUTPUT:STATE 1, 0", ":PMU:OUTPUT:STATE 2, 0")
    assert not rig.emulator.outputs_on


def test_a_running_test_refuses_all_but_four_commands(make_rig):
    rig = arb(make_rig(Fuse(resistance=1e4)), width=0.1, loops=100)
    rig.tell(":PMU:EXECUTE")
    started = rig.clock.now()
    rig.clock.wait(0.33)
    assert (rig.ask(":PMU:TEST:STATUS?"), rig.ask(":PMU:DATA:COUNT? 1")) == ("1", "3")
    for query in (":ERROR:LAST:GET", "SP"):
        with pytest.raises(TimeoutError):
            rig.ask(query)
    rig.tell(":PMU:OUTPUT:STATE 1, 0")
    assert rig.level("pmu1") == pytest.approx(1, rel=1e-4)
    rig.tell(":PMU:ABORT")
    assert not rig.emulator.outputs_on
    assert rig.circuit.cells["dose"] == pytest.approx(rig.clock.now() - started, abs=1e-4)
    assert rig.ask(":ERROR:LAST:GET").endswith("(-980)")
    assert len(rig.points()[0]) == 3


@pytest.mark.parametrize(
    "setting",
    [
        ":PMU:PULSE:TIMES 1, 1e-6, 3e-8, 2e-8, 2e-8",
        ":PMU:PULSE:TIMES 1, 1e-6, 1e-7, 1e-8, 2e-8",
        ":PMU:PULSE:TIMES 1, 1e-6, 9.5e-7, 2e-8, 2e-8",
        ":PMU:PULSE:TIMES 1, 1e-6, 1e-7, 1e-7, 1e-7",
        ":PMU:PULSE:TIMES 1, 1.1, 1e-3, 1e-7, 1e-7",
        ":PMU:PULSE:TRAIN 1, 0, 10.5",
        ":PMU:PULSE:TRAIN 1, -6, 6",
        ":PMU:PULSE:BURST:COUNT 10001",
        ":PMU:SOURCE:RANGE 1, 40;:PMU:PULSE:TIMES 1, 1e-4, 1e-7, 5e-8, 5e-8",
        ":PMU:MEASURE:RANGE 1, 2, 0.8",
        ":PMU:MEASURE:PIV 1, 0, 0",
        ":PMU:LOAD 3, 50",
        ":PMU:RPM:CONFIGURE PMU2-1, 0",
    ],
)
def test_standard_limits(rig, setting):
    standard(rig).tell(setting, ":PMU:EXECUTE")
    rig.clock.wait(1)
    assert rig.ask(":ERROR:LAST:GET").endswith("(-993)")


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        (":PMU:SARB:SEQ:STARTV 1, 1, 0, 0.9, 1, 0", -993),
        (":PMU:SARB:SEQ:STOPV 1, 1, 1, 1, 0, 0.1", -993),  # the loop would jump
        (":PMU:SARB:SEQ:TIME 1, 1, 0.01, 1e-5, 2e-8, 1e-6", -993),  # 100 V/s
        (":PMU:SARB:SEQ:TIME:ADD 1, 1, 1e-6", -993),
        (":PMU:SARB:SEQ:MEAS:STOP 1, 1, 0, 2e-5, 0, 0", -993),
        (":PMU:SARB:SEQ:SSR 1, 1, 1, 1, 1, 0", -993),
        (":PMU:MEASURE:RANGE 1, 0", -993),
        (":PMU:SARB:WFM:SEQ:LIST 1, 2, 1", -961),
        (":PMU:SARB:SEQ:TIME 1, 3, 1e-6, 1e-6, 1e-6", -961),
        (":PMU:SAMPLE:RATE 1e3", -951),
        (":PMU:SARB:WFM:SEQ:LIST 1, 1, 65537;:PMU:SARB:WFM:SEQ:LIST 2, 1, 65537", -951),
    ],
)
def test_segment_arb_faults_appear_at_execute(rig, setting, code):
    assert arb(rig, setting, loops=2).error(":PMU:EXECUTE") == code
    assert not rig.emulator.outputs_on


def test_an_array_takes_128_values_at_a_time(rig):
    rig.send(":PMU:INIT 1", ":PMU:SARB:SEQ:TIME 1, 1" + ", 1e-6" * 128)
    assert rig.error(":PMU:SARB:SEQ:TIME:ADD 1, 1" + ", 1e-6" * 129) == -993


def source_only(make_rig, version):
    rig = make_rig(Fuse(resistance=1e4), version=version)
    for n, high in ((1, 1), (2, 0)):
        rig.tell(f"PS {n}", f"PD {n}, 1e6", f"PT {n}, 1e-5, 2e-6, 2e-8, 2e-8")
        rig.tell(f"PV {n}, {high}, 0, 5, 0.1", f"TS {n}, 0", f"PO {n}, 1, 0")
    return rig


def test_an_old_unit_fires_a_burst_and_reads_with_the_smu(make_rig):
    rig = source_only(make_rig, "9.1")
    rig.tell("PG 1, 0, 1000", "PG 2, 0, 1000")
    rig.clock.wait(1)
    rig.tell("PO 1, 0, 0", "PO 2, 0, 0", "SS", "RP PMU1-1, 2", "RP PMU1-2, 2")
    assert rig.circuit.cells["dose"] == pytest.approx(1000 * 2e-6, rel=2e-3)
    assert rig.ask("SP") == "0"
    reading = rig.ask("US;DV2,0,0,0.01;DV1,0,0.1,0.01;TI1")
    assert float(reading[3:]) == pytest.approx(1e-5, rel=1e-3)


@pytest.mark.parametrize(("stop", "level"), [("PH 1", 0), (":PMU:OUTPUT:STATE 1, 0", None)])
def test_continuous_pulses_run_until_stopped(make_rig, stop, level):
    rig = source_only(make_rig, "1.13")
    rig.tell("PG 1, 1, 0")
    rig.clock.wait(0.1)
    rig.tell(stop)
    rig.clock.wait(0.1)
    assert rig.level("pmu1") == level
    assert rig.circuit.cells["dose"] == pytest.approx(0.2 * 0.101, rel=0.01)
