"""The emulated library, called as the vendor's examples call it, on a 10 kΩ resistor."""

import numpy as np
import pytest

from instruments.core.clock import VirtualClock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.devices.resistor import Resistor
from simulated_backends.emulators.wgfmu import B1500WithWgfmu

FAST_IV, PG, CURRENT, AVERAGED, RAW = 2001, 2002, 4001, 12000, 12001
R = 1e4


class Program:
    """Channel 101 is on the top electrode and 102 on the bottom, with SMUs 3 and 4 behind them."""

    def __init__(self):
        rng, self.clock = np.random.default_rng(1), VirtualClock()
        wiring = {"b1500.101": 0, "b1500.3": 0, "b1500.102": 1, "b1500.4": 1}
        self.circuit = Circuit(Resistor(resistance=R), wiring, rng)
        modules = {1: "B1530A", 3: "B1517A", 4: "B1517A"}
        self.unit = B1500WithWgfmu(self.circuit, self.clock, rng, modules, {101: 3, 102: 4})
        self("openSession", "GPIB0::17::INSTR")

    def __call__(self, name, *inputs):
        code, *outputs = self.unit.call(name, list(inputs))
        assert code == 0, self.unit.call("getErrorSummary", [999])
        return outputs

    def code(self, name, *inputs):
        return self.unit.call(name, list(inputs))[0]

    def pattern(self, name, *vectors, event=None):
        self("createPattern", name, 0)
        for vector in vectors:
            self("addVector", name, *vector)
        if event:
            self("setMeasureEvent", name, "e", *event)

    def channel(self, number, *entries, mode=FAST_IV, current_range=None):
        for entry in entries:
            self("addSequence", number, *entry)
        self("setOperationMode", number, mode)
        if current_range:
            self("setMeasureMode", number, CURRENT)
            self("setMeasureCurrentRange", number, current_range)
        self("connect", number)

    def grounded_return(self):
        self.pattern("ground", (1e-6, 0))
        self.channel(102, ("ground", 1))

    def values(self, channel):
        self("execute")
        self("waitUntilCompleted")
        done, total = self("getMeasureValueSize", channel)
        assert done == total
        return map(np.array, self("getMeasureValues", channel, 0, total))

    def level(self):
        self.circuit.catch_up(self.clock.now())
        return self.circuit.drives["b1500.101"].voltage


@pytest.fixture
def wgfmu():
    return Program()


def test_ten_repeats_of_a_hundred_points_obey_ohms_law_out_of_step_with_the_pulses(wgfmu):
    wgfmu.pattern("pulse", (1e-4, 1), (4e-4, 1), (1e-4, 0), (4e-4, 0))
    wgfmu.pattern("watch", (7e-4, 0), event=(0, 100, 7e-6, 0, AVERAGED))
    wgfmu.channel(101, ("pulse", 10))
    wgfmu.channel(102, ("watch", 10), current_range=6004)
    times, current = wgfmu.values(102)
    assert times == pytest.approx(7e-6 * np.arange(1000), abs=1e-8)
    voltage = np.interp(times % 1e-3, [0, 1e-4, 5e-4, 6e-4], [0, 1, 1, 0])
    assert current == pytest.approx(-voltage / R, abs=5e-6)


@pytest.mark.parametrize("repeats", [1, 1000])
def test_an_average_across_corners_is_the_area_of_the_pulse(wgfmu, repeats):
    triangle = (2e-6, 0), (1e-6, 4), (3e-6, 0), (14e-6, 0)
    wgfmu.pattern("p", *triangle, event=(0, 2, 1e-5, 1e-5, AVERAGED))
    wgfmu.channel(101, ("p", repeats))
    times, voltage = wgfmu.values(101)
    assert times[-2:] == pytest.approx(np.array([5e-6, 15e-6]) + 2e-5 * (repeats - 1))
    assert voltage[::2] - voltage[1::2] == pytest.approx([4 * 4e-6 / 2 / 1e-5] * repeats, abs=3e-3)


def test_raw_data_come_every_5_ns_and_pg_mode_drives_through_50_ohms(wgfmu):
    wgfmu.pattern("p", (1e-8, 5), (2e-6, 5), event=(1e-6, 1, 1e-6, 1e-6, RAW))
    wgfmu.grounded_return()
    wgfmu.channel(101, ("p", 1))
    _, direct = wgfmu.values(101)
    wgfmu("setOperationMode", 101, PG)
    times, divided = wgfmu.values(101)
    assert (len(times), times[1] - times[0]) == (201, pytest.approx(5e-9))
    assert direct.mean() - divided.mean() == pytest.approx(5 * 50 / (R + 50), rel=0.05)


def test_the_guides_sequence_lasts_120_1_microseconds(wgfmu):
    for name, length in (("a", 10e-6), ("b", 50e-6), ("c", 20e-6)):
        wgfmu.pattern(name, (length, 0))
    wgfmu.channel(101, ("a", 3), ("b", 1), ("c", 2))
    wgfmu("execute")
    assert wgfmu("getStatus")[2] == pytest.approx(120.1e-6)


@pytest.mark.parametrize(
    ("code", "amperes", "settling", "window", "noise"),
    [(6001, 1e-6, 37e-6, 1.64e-6, 425e-12), (6003, 1e-4, 820e-9, 130e-9, 47e-9)],
)
def test_settling_and_noise_are_the_guides(wgfmu, code, amperes, settling, window, noise):
    points = round(20 * settling / window) + 400
    wgfmu.pattern("step", (1e-8, 0.8 * amperes * R), (1e-2, 0.8 * amperes * R))
    wgfmu.pattern("watch", (1e-2, 0), event=(0, points, window, window, AVERAGED))
    wgfmu.channel(101, ("step", 1))
    wgfmu.channel(102, ("watch", 1), current_range=code)
    times, current = wgfmu.values(102)
    left = 1 - current / current[-400:].mean()
    early = times < settling / 2
    rate = np.polyfit(times[early], np.log(left[early]), 1)[0]
    assert np.log(0.006) / rate == pytest.approx(settling, rel=0.03)
    # The resistor's Johnson noise adds to the meter's, within the amplifier's bandwidth.
    johnson = np.sqrt(4 * 1.38e-23 * 298 / R * -rate / 4)
    assert current[-400:].std() == pytest.approx(np.hypot(noise, johnson), rel=0.12)


def test_a_range_change_takes_150_microseconds_and_an_overload_has_no_flag(wgfmu):
    wgfmu.pattern("p", (1e-6, 0.5), (999e-6, 0.5), event=(1e-5, 98, 1e-5, 5e-6, AVERAGED))
    wgfmu("setRangeEvent", "p", "r", 506e-6, 6003)
    wgfmu.grounded_return()
    wgfmu.channel(101, ("p", 1), current_range=6002)
    times, current = wgfmu.values(101)
    assert current[(times > 1e-4) & (times < 5e-4)] == pytest.approx(10.5e-6, rel=1e-3)
    assert current[times > 506e-6][5] > 55e-6
    assert current[times > 656e-6] == pytest.approx(50e-6, abs=0.6e-6)


def test_abort_holds_the_voltage_of_its_instant_and_only_initialize_removes_it(wgfmu):
    wgfmu.pattern("ramp", (1.0, 2), event=(0, 100, 0.01, 0, AVERAGED))
    wgfmu.grounded_return()
    wgfmu.channel(101, ("ramp", 1))
    wgfmu("execute")
    wgfmu.clock.wait(0.504)
    wgfmu("abort")
    assert wgfmu("getMeasureValueSize", 101) == [50, 100]
    assert wgfmu("getStatus")[0] == 10003
    wgfmu.unit.write(b"*RST\n")
    wgfmu.unit.clear()
    wgfmu.unit.hang_up()
    assert wgfmu.level() == pytest.approx(1.01, abs=3e-3)
    wgfmu("openSession", "GPIB0::17::INSTR")
    wgfmu("initialize")
    assert (wgfmu.unit.outputs_on, wgfmu.code("getMeasureValueSize", 101)) == (False, -15)


def test_an_smu_sees_an_open_circuit_until_its_rsu_is_back(wgfmu):
    def smu_current():
        wgfmu.unit.write(b"CN 3,4;DV 3,0,1,1e-3;TI 3,0\n")
        return float(wgfmu.unit.read(99, 1).data[3:])

    wgfmu.pattern("rest", (1e-6, 0))
    wgfmu.channel(101, ("rest", 1))
    assert smu_current() == pytest.approx(1 / R, rel=0.01)  # settings wait for update
    wgfmu("update")
    assert abs(smu_current()) < 1e-9
    wgfmu("initialize")
    assert smu_current() == pytest.approx(1 / R, rel=0.01)


def test_the_error_text_is_one_that_a_real_library_gave(wgfmu):
    assert wgfmu.code("connect", 7) == -9
    assert wgfmu("getErrorSummary", *wgfmu("getErrorSummarySize")) == [
        "-9: Error in WGFMU_connect(7);\n\tChannel 7 does not exist or is not a WGFMU channel.\n"
    ]


@pytest.mark.parametrize(
    ("call", "at_once", "at_execute"),
    [
        (("addVector", "p", 5e-9, 0), -1, 0),
        (("addVector", "q", 1e-6, 0), -10, 0),
        (("createPattern", "p", 0), -12, 0),
        (("openSession", "GPIB0::17::INSTR"), -3, 0),
        (("setOperationMode", 101, 2001.0), -1, 0),
        (("abort",), -13, 0),
        (("getMeasureValueSize", 101), -14, 0),
        (("addVector", "p", 1e-6, -6), 0, -6),
        (("addVectors", "p", [1e-6] * 2047, [0] * 2047, 2047), 0, -6),
        (("addSequences", 101, ["p"] * 512, [1] * 512, 512), 0, -6),
        (("setMeasureEvent", "p", "e", 0, 2, 1e-6, 0, AVERAGED), 0, -1),
        (("setMeasureEvent", "p", "e", 0, 1, 1e-7, 2e-7, AVERAGED), 0, -6),
        (("setRangeEvent", "p", "r", 0, 6001), 0, -6),
        (("setOperationMode", 101, PG), 0, -6),
        (("closeSession",), 0, -3),
    ],
)
def test_what_is_refused_at_the_call_and_what_only_at_execute(wgfmu, call, at_once, at_execute):
    wgfmu.pattern("p", (1e-6, 6))
    wgfmu.channel(101, ("p", 1))
    assert (wgfmu.code(*call), wgfmu.code("execute")) == (at_once, at_execute)


def test_a_stale_error_in_the_mainframe_fails_the_session(wgfmu):
    wgfmu("closeSession")
    wgfmu.unit.write(b"*CLS\n")
    assert [wgfmu.code("openSession", "GPIB0::17::INSTR") for _ in range(2)] == [-6, 0]


def test_a_call_takes_1_ms_and_values_come_at_400_kb_a_second(wgfmu):
    wgfmu.pattern("p", (1e-4, 0), event=(0, 2500, 1e-8, 0, AVERAGED))
    wgfmu.channel(101, ("p", 1))
    wgfmu.values(101)
    start = wgfmu.clock.now()
    wgfmu("getMeasureValues", 101, 0, 2500)
    assert wgfmu.clock.now() - start == pytest.approx(1e-3 + 2500 * 16 / 400e3)
