"""The `:PMU:` commands of Clarius 1.13 and later.

A limit that depends on the source range is checked at `EXECUTE`, so settings may come in any order.
"""

from simulated_backends.emulators.k4200.errors import require
from simulated_backends.emulators.k4200.mainframe import PMU_TEST, K4200State
from simulated_backends.emulators.k4200.pmu import pulse_plan
from simulated_backends.emulators.k4200.pmu.outputs import PmuOutputs, hold
from simulated_backends.emulators.k4200.pmu.source_only import halt
from simulated_backends.emulators.k4200.settings import (
    AUTO,
    AVERAGED_SPOT_MEAN,
    MEASURE_MODES,
    RANGING,
    SEGMENT_ARB,
    SPOT_MEAN,
    STANDARD,
    PulseChannel,
    Timing,
)
from simulated_backends.emulators.k4200.syntax import command, look_up, one_of, staircase, within
from simulated_backends.emulators.k4200.variants import (
    INIT_FIRST,
    KEPT_POINTS,
    SHORT_CAPTURES,
    WHOLE_RATES,
)
from simulated_backends.emulators.waveforms.playback import Playback

_HIGHEST_LEVEL = 40.0
_VALUES_IN_A_COMMAND = 128
_PAGE = 2048
_FIELDS = {"V": "%.6E", "I": "%.6E", "T": "%.9E", "S": "%08X"}
# The least and the most of each Segment Arb array, and whether its values are whole.
_ARRAYS = {
    "TIME": (20e-9, 1, False),
    "STARTV": (-_HIGHEST_LEVEL, _HIGHEST_LEVEL, False),
    "STOPV": (-_HIGHEST_LEVEL, _HIGHEST_LEVEL, False),
    "MEAS:TYPE": (0, 4, True),
    "MEAS:START": (0, 1, False),
    "MEAS:STOP": (0, 1, False),
    "SSR": (0, 1, True),
    "TRIG": (0, 1, True),
}


def _channel(frame: K4200State, number: int) -> PulseChannel:
    return look_up(frame.pmu.channels, number)


def _level(volts: float) -> float:
    return within(volts, -_HIGHEST_LEVEL, _HIGHEST_LEVEL)


def _turn_off(frame: K4200State) -> None:
    for number in frame.pmu.channels:
        set_output(frame, number, 0)


@command(":PMU:INIT")
def initialise(frame: K4200State, mode: int) -> None:
    require(frame.digitisers and mode in (STANDARD, SEGMENT_ARB))
    frame.require_idle()
    _turn_off(frame)
    frame.reset_pmu()
    frame.pmu.mode = mode


@command(":PMU:LOAD")
def set_load(frame: K4200State, channel: int, ohms: float) -> None:
    _channel(frame, channel).load = within(ohms, 1, 1e7)


@command(":PMU:SOURCE:RANGE")
def set_source_range(frame: K4200State, channel: int, volts: float) -> None:
    _channel(frame, channel).source_range = one_of(volts, (10.0, 40.0))


@command(":PMU:MEASURE:RANGE")
def set_current_range(frame: K4200State, channel: int, ranging: int, amps: float = 0.0) -> None:
    settings = _channel(frame, channel)
    require(one_of(ranging, RANGING) == AUTO or 0 < amps <= 0.8)
    settings.ranging, settings.current_range = ranging, amps


@command(":PMU:MEASURE:MODE")
def set_measure_mode(frame: K4200State, mode: int) -> None:
    frame.pmu.measure_mode = one_of(mode, MEASURE_MODES)


@command(":PMU:MEASURE:PIV")
def set_spot_levels(frame: K4200State, channel: int, high: int, low: int) -> None:
    levels = {(1, 0): "H", (0, 1): "L", (1, 1): "HL"}
    _channel(frame, channel).spot_levels = look_up(levels, (high, low))


@command(":PMU:TIMES:PIV")
def set_spot_window(frame: K4200State, channel: int, start: float, stop: float) -> None:
    require(0 <= start < stop <= 1)
    _channel(frame, channel).spot_window = start, stop


@command(":PMU:TIMES:WAVEFORM")
def set_waveform_margins(frame: K4200State, channel: int, before: float, after: float) -> None:
    _channel(frame, channel).waveform_margins = within(before, 0, 1), within(after, 0, 1)


@command(":PMU:PULSE:TIMES")
def set_timing(
    frame: K4200State,
    channel: int,
    period: float,
    width: float,
    rise: float,
    fall: float,
    delay: float = 0.0,
) -> None:
    settings, timing = _channel(frame, channel), Timing(width, rise, fall, delay)
    pulse_plan.corners(period, timing, 10.0)
    frame.pmu.period, settings.timing = period, timing


@command(":PMU:PULSE:TRAIN")
def set_levels(frame: K4200State, channel: int, base: float, amplitude: float) -> None:
    _channel(frame, channel).levels = ((_level(base), _level(amplitude)),)


@command(":PMU:PULSE:BURST:COUNT")
def set_burst(frame: K4200State, count: int) -> None:
    frame.pmu.burst = one_of(count, range(1, 10001))


@command(":PMU:SWEEP:PULSE:AMPLITUDE", False, "amplitude")
@command(":PMU:SWEEP:PULSE:BASE", False, "base")
@command(":PMU:SWEEP:DC", False, "both")
@command(":PMU:STEP:PULSE:AMPLITUDE", True, "amplitude")
@command(":PMU:STEP:PULSE:BASE", True, "base")
@command(":PMU:STEP:DC", True, "both")
def set_sweep(
    frame: K4200State,
    stepped: bool,
    swept: str,
    channel: int,
    start: float,
    stop: float,
    step: float,
    *rest: float,
) -> None:
    """`rest` is the level that stays, unless both move, and then a sweep's dual flag."""
    settings = _channel(frame, channel)
    require(len(rest) == (swept != "both") + (not stepped))
    levels = staircase(_level(start), _level(stop), step, pulse_plan.MOST_POINTS)
    if not stepped and one_of(rest[-1], (0, 1)):
        levels += levels[::-1]
    settings.levels = tuple(
        (_level(rest[0]) if swept == "amplitude" else x, _level(rest[0]) if swept == "base" else x)
        for x in levels
    )
    settings.stepped = stepped


@command(":PMU:SAMPLE:RATE")
def set_sample_rate(frame: K4200State, rate: float) -> None:
    require(rate.is_integer() or WHOLE_RATES not in frame.variants)
    frame.pmu.sample_rate = within(rate, 1e3, 200e6)


@command(":PMU:LLEC:CONFIGURE")
def set_compensation(frame: K4200State, channel: int, on: int) -> None:
    _channel(frame, channel).compensated = bool(one_of(on, (0, 1)))


def set_array(
    frame: K4200State, name: str, append: bool, channel: int, sequence: int, *values: float
) -> None:
    sequences, (least, most, whole) = _channel(frame, channel).sequences, _ARRAYS[name]
    require(frame.pmu.mode == SEGMENT_ARB and 1 <= sequence <= 512)
    require(1 <= len(values) <= _VALUES_IN_A_COMMAND)
    require(all(least <= x <= most and (x.is_integer() or not whole) for x in values))
    kept = look_up(sequences.get(sequence, {}), name) if append else []
    require(len(kept) + len(values) <= pulse_plan.MOST_SEGMENTS)
    sequences.setdefault(sequence, {})[name] = [*kept, *values]


for _name in _ARRAYS:
    command(f":PMU:SARB:SEQ:{_name}", _name, False)(set_array)
    command(f":PMU:SARB:SEQ:{_name}:ADD", _name, True)(set_array)


@command(":PMU:SARB:WFM:SEQ:LIST")
def set_play_list(frame: K4200State, channel: int, *pairs: int) -> None:
    require(frame.pmu.mode == SEGMENT_ARB and pairs and len(pairs) % 2 == 0)
    entries = list(zip(pairs[::2], pairs[1::2], strict=True))
    require(all(1 <= sequence <= 512 and 1 <= loops <= 10**12 for sequence, loops in entries))
    _channel(frame, channel).play_list = entries


@command(":PMU:OUTPUT:STATE")
def request_output(frame: K4200State, channel: int, on: int) -> None:
    require(frame.pmu.mode is not None or INIT_FIRST not in frame.variants)
    set_output(frame, channel, on)


def set_output(frame: K4200State, channel: int, on: int) -> None:
    _channel(frame, channel).enabled = bool(one_of(on, (0, 1)))
    if not on:
        halt(frame, channel)
        hold(frame, channel, None)


@command(":PMU:EXECUTE")
def execute(frame: K4200State) -> None:
    settings = frame.pmu
    channels = {n: each for n, each in settings.channels.items() if each.enabled}
    frame.require_idle()
    require(channels and settings.mode is not None)
    arb = settings.mode == SEGMENT_ARB
    cycles = pulse_plan.segment_arb(channels) if arb else pulse_plan.standard(settings, channels)
    short = arb and SHORT_CAPTURES in frame.variants
    interval = pulse_plan.sample_interval(cycles, settings.sample_rate, one_record=arb, short=short)
    for number, channel in channels.items():
        frame.digitisers[number].ranges(channel)
    if KEPT_POINTS not in frame.variants:
        for digitiser in frame.digitisers.values():
            digitiser.clear()

    by_level = not arb and settings.measure_mode in (SPOT_MEAN, AVERAGED_SPOT_MEAN)
    measuring = {
        number: frame.digitisers[number]
        for number in channels
        if any(cycle.shapes[number].windows for cycle in cycles)
    }
    for number, digitiser in measuring.items():
        levels = list(channels[number].spot_levels) if by_level else [""]
        digitiser.arm(channels[number], interval, levels)
    frame.start(PMU_TEST, Playback(PmuOutputs(frame), measuring).play(cycles))


@command(":PMU:ABORT")
def abort(frame: K4200State) -> None:
    frame.stop(PMU_TEST)
    _turn_off(frame)


@command(":PMU:TEST:STATUS?")
def test_status(frame: K4200State) -> str:
    return str(int(frame.running == PMU_TEST))


@command(":PMU:DATA:COUNT?")
def point_count(frame: K4200State, channel: int) -> str:
    return str(len(look_up(frame.digitisers, channel).points))


@command(":PMU:DATA:GET")
def page_of_points(
    frame: K4200State, channel: int, start: int = 0, count: int = _PAGE, *fields: str
) -> str:
    digitiser = look_up(frame.digitisers, channel)
    require(start >= 0 and 1 <= count <= _PAGE)
    names = [field + level for level in digitiser.levels for field in _FIELDS]
    chosen = list(fields) or names
    columns = [names.index(one_of(name, names)) for name in chosen]
    page = digitiser.points.reshape(-1, len(names))[start : start + count, columns]
    cells = [
        (column.astype(int) if name[0] == "S" else column).tolist()
        for name, column in zip(chosen, page.T, strict=True)
    ]
    layout = ",".join(_FIELDS[name[0]] for name in chosen)
    return ";".join(map(layout.__mod__, zip(*cells, strict=True)))
