"""Gives the library the patterns and sequences of one run. Equal patterns are made once."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from instruments.b1500.wgfmu.library import WgfmuLibrary
from instruments.b1500.wgfmu.programs import TICK, MeasureEvent, WgfmuLoop, WgfmuRun
from instruments.b1500.wgfmu.setups import CURRENT_RANGES, WIDEST, ChannelSetup

_AVERAGED = 12000


class ChannelPattern(NamedTuple):
    vectors: tuple[tuple[int, float], ...]  # how long each lasts, and where it ends
    events: tuple[MeasureEvent, ...]
    range_events: tuple[tuple[int, int], ...]


ChannelSequence = tuple[tuple[ChannelPattern, int], ...]


def sequence_of(run: WgfmuRun, terminal: str, setup: ChannelSetup) -> ChannelSequence:
    """Every channel has an entry for each loop, or the joins between them would part them."""
    return tuple((_pattern(loop, terminal, setup), loop.repeats) for loop in run.loops)


def _pattern(loop: WgfmuLoop, terminal: str, setup: ChannelSetup) -> ChannelPattern:
    levels = loop.levels.get(terminal, ())
    lengths = (end - start for start, end in pairwise(loop.corners))
    vectors = tuple(zip(lengths, levels[1:], strict=True)) if any(levels) else _resting(loop)
    range_events: tuple[tuple[int, int], ...] = ()
    if setup.amperes not in (None, WIDEST):
        codes = CURRENT_RANGES[WIDEST].code, CURRENT_RANGES[setup.amperes or WIDEST].code
        range_events = tuple((tick, codes[reading]) for tick, reading in loop.range_changes)
    return ChannelPattern(vectors, loop.events if setup.full_scale else (), range_events)


def _resting(loop: WgfmuLoop) -> tuple[tuple[int, float], ...]:
    whole, rest = divmod(loop.period, longest := 10**12)
    return ((longest, 0.0),) * whole + ((rest, 0.0),) * bool(rest)


def load(library: WgfmuLibrary, sequences: Mapping[int, ChannelSequence]) -> None:
    """Only `clear` removes a sequence, and it takes the patterns too."""
    library.call("clear")
    names: dict[ChannelPattern, str] = {}
    for channel, entries in sequences.items():
        for pattern, _ in entries:
            if pattern not in names:
                names[pattern] = f"p{len(names)}"
                _create(library, names[pattern], pattern)
        played, counts = [names[pattern] for pattern, _ in entries], [n for _, n in entries]
        library.call("addSequences", channel, played, counts, len(entries))


def _create(library: WgfmuLibrary, name: str, pattern: ChannelPattern) -> None:
    lengths, levels = zip(*pattern.vectors, strict=True)
    library.call("createPattern", name, 0.0)
    library.call("addVectors", name, list(map(_seconds, lengths)), levels, len(levels))
    for n, (start, points, interval, average) in enumerate(pattern.events):
        timing = _seconds(start), points, _seconds(interval), _seconds(average)
        library.call("setMeasureEvent", name, f"m{n}", *timing, _AVERAGED)
    for n, (tick, code) in enumerate(pattern.range_events):
        library.call("setRangeEvent", name, f"r{n}", _seconds(tick), code)


def _seconds(ticks: int) -> float:
    return round(ticks * TICK, 8)
