"""`*LRN?`: settings read back as commands, with no blank after the header."""

from collections.abc import Callable, Iterable

from simulated_backends.emulators.b1500.channels import B1500SmuChannel, Cmu
from simulated_backends.emulators.b1500.mainframe import SLOTS, B1500State
from simulated_backends.emulators.b1500.settings import HIGH_SPEED, FlexSource
from simulated_backends.emulators.b1500.smu.ranges import CURRENT, VOLTAGE
from simulated_backends.emulators.b1500.syntax import command, one_of


def _item(header: str, *values: float | str | None) -> str:
    """Integers as they are, and other numbers in exponent form."""
    spelt = (f"{v:+.5E}" if isinstance(v, float) else str(v) for v in values if v is not None)
    return header + ",".join(spelt)


def _in_range(value: float, full_scale: float) -> str:
    decade = int(f"{full_scale:e}".partition("e")[2])
    exponent = decade - decade % 3
    return f"{value / 10.0**exponent:+08.{5 - decade % 3}f}E{exponent:+03d}"


def _switches(frame: B1500State) -> Iterable[str]:
    live = [number for number, channel in frame.channels.items() if channel.on]
    yield _item("CN", *live) if live else "CL"


def _slot(frame: B1500State, slot: int) -> Iterable[str]:
    for number in [n for n in frame.channels if slot in (n, n // 100)] or [slot]:
        channel = frame.channels.get(number)
        if channel is None or not channel.on:
            yield f"CL{number}"
        elif isinstance(channel, B1500SmuChannel):
            quantity, code, level, compliance = channel.output
            ranges = channel.model.ranges
            limit = channel.model.covering(quantity.other, compliance)
            level_text = _in_range(level, ranges[quantity][code])
            limit_text = _in_range(compliance, ranges[quantity.other][limit])
            yield _item(f"D{quantity.value}", number, code, level_text, limit_text, 0, limit)
        elif isinstance(channel, Cmu):
            values = {"DCV": channel.level, "ACV": channel.amplitude, "FC": channel.frequency}
            yield from (f"{header}{number},{value:.3f}" for header, value in values.items())
        else:
            yield f"CN{number}"


def _filters(frame: B1500State) -> Iterable[str]:
    smus = frame.every(B1500SmuChannel)
    states = sorted({smu.filter for smu in smus})
    for state in states:
        numbers = [smu.number for smu in smus if smu.filter == state and len(states) > 1]
        yield _item("FL", state, *numbers)


def _modes(frame: B1500State) -> Iterable[str]:
    settings = frame.settings
    mode, number = settings.integration[HIGH_SPEED]
    yield "TM1"
    yield _item("AV", max(int(number), 1) * (-1 if mode == 2 else 1), mode % 2)
    yield _item("CM", settings.auto_calibration)
    yield _item("FMT", settings.format, settings.format_mode)
    if settings.mode:
        yield _item("MM", settings.mode, *(channel.number for channel in settings.measured))


def _control(frame: B1500State, kind: str) -> Iterable[str]:
    control = frame.settings.sweeps[kind]
    times = control.hold, control.delay, control.step_delay, *control.trigger_delays
    yield _item(f"WM{kind}", control.abort, control.post)
    yield _item(f"WT{kind}", *(f"{time:.4f}" for time in times))


def _source(prefix: str, source: FlexSource, *middle: float) -> str:
    header = prefix + source.quantity.value
    return _item(header, source.smu.number, *middle, source.compliance, source.power)


def _staircase(frame: B1500State) -> Iterable[str]:
    yield from _control(frame, "")
    if source := frame.settings.staircase:
        yield _source("W", source, source.steps.mode, source.ranging, *source.steps[1:])
    if source := frame.settings.synchronous:
        yield _source("WS", source, source.ranging, source.steps.start, source.steps.stop)


def _sampling(frame: B1500State) -> Iterable[str]:
    setup = frame.settings.sampling
    yield _item("MSC", setup.abort, setup.post)
    yield _item("MT", setup.bias_hold, setup.interval, setup.points, setup.base_hold)
    yield _item("ML", setup.mode)
    for source in setup.sources.values():
        yield _source("M", source, source.ranging, source.base, source.steps.start)


def _integration(frame: B1500State) -> Iterable[str]:
    for adc, (mode, number) in enumerate(frame.settings.integration):
        yield _item("AIT", adc, mode, number if mode == 3 else int(number))
    yield _item("AZ", frame.settings.auto_zero)


def _bias_sweep(frame: B1500State) -> Iterable[str]:
    yield from _control(frame, "DCV")
    if source := frame.settings.cmu_sweeps.get("DCV"):
        mode, start, stop, points = source.steps
        yield _item("WDCV", source.cmu.number, mode, f"{start:.3f}", f"{stop:.3f}", points)


def _each_smu(item: Callable[[B1500SmuChannel], str]) -> Callable[[B1500State], Iterable[str]]:
    return lambda frame: map(item, frame.every(B1500SmuChannel))


_PAGES: dict[int, Callable[[B1500State], Iterable[str]]] = {
    0: _switches,
    30: _filters,
    31: _modes,
    32: _each_smu(lambda s: f"RI{s.number},{s.ranging[CURRENT]};RV{s.number},{s.ranging[VOLTAGE]}"),
    33: _staircase,
    46: _each_smu(lambda smu: _item("CMM", smu.number, smu.side)),
    47: _sampling,
    53: _each_smu(lambda smu: _item("SSR", smu.number, smu.series_resistor)),
    54: _each_smu(lambda smu: _item("RM", smu.number, *smu.range_policy)),
    55: _each_smu(lambda smu: f"AAD{smu.number},{smu.adc};AAD{smu.number},2;"),
    56: _integration,
    57: lambda frame: (f"WAT{k},{n:.1f},{t:.4f}" for k, (n, t) in frame.settings.waits.items()),
    60: lambda frame: [_item("TSC", frame.settings.time_stamps)],
    72: lambda frame: [_item("ACT", *frame.settings.cmu_averaging)],
    100: _bias_sweep,
    110: lambda frame: [_item("PAD", frame.settings.parallel)],
}


@command("*LRN?")
def learn(frame: B1500State, page: int) -> str:
    return ";".join(_slot(frame, page) if page in SLOTS else _PAGES[one_of(page, *_PAGES)](frame))
