"""The functions that need no session: errors, patterns, events and sequences."""

from simulated_backends.emulators.wgfmu.channels import FULL_SCALES
from simulated_backends.emulators.wgfmu.errors import (
    BAD_STRING,
    NAME_TAKEN,
    NO_CHANNEL,
    OUT_OF_RANGE,
    expect,
)
from simulated_backends.emulators.wgfmu.library import LibraryState, function
from simulated_backends.emulators.wgfmu.patterns import GRID, LibraryPattern, SamplingEvent, on_grid

_AVERAGED, _RAW = 12000, 12001
_CURRENT_RANGES = range(6001, 6006)


@function("clear", online=False)
def clear(library: LibraryState) -> None:
    library.patterns, library.sequences, library.summary = {}, {}, ""
    library.errors.clear()
    library.sequencer.change_setup()


@function("getErrorSize", online=False)
def error_size(library: LibraryState) -> list[int]:
    return [len(library.errors[0]) if library.errors else 0]


@function("getError", online=False)
def next_error(library: LibraryState, size: int) -> list[str]:
    return [library.errors.popleft()[:size] if library.errors else ""]


@function("getErrorSummarySize", online=False)
def summary_size(library: LibraryState) -> list[int]:
    return [len(library.summary)]


@function("getErrorSummary", online=False)
def summary(library: LibraryState, size: int) -> list[str]:
    return [library.summary[:size]]


@function("createPattern", online=False)
def create_pattern(library: LibraryState, name: str, level: float) -> None:
    expect(name, BAD_STRING, "A pattern needs a name.")
    expect(name not in library.patterns, NAME_TAKEN, f"The pattern '{name}' exists already.")
    library.patterns[name] = LibraryPattern([0], [level])


@function("addVector", online=False)
def add_vector(library: LibraryState, name: str, duration: float, level: float) -> None:
    add_vectors(library, name, [duration], [level], 1)


@function("addVectors", online=False)
def add_vectors(
    library: LibraryState, name: str, durations: list[float], levels: list[float], count: int
) -> None:
    pattern = library.pattern(name)
    expect(0 < count <= min(len(durations), len(levels)), OUT_OF_RANGE, "The size is wrong.")
    for duration, level in zip(durations[:count], levels, strict=False):
        pattern.times.append(pattern.times[-1] + on_grid(duration, 10e-9, "A vector"))
        pattern.levels.append(level)


@function("getPatternForceValueSize", online=False)
def pattern_size(library: LibraryState, name: str) -> list[int]:
    return [len(library.pattern(name).times)]


@function("getPatternForceValues", online=False)
def pattern_corners(library: LibraryState, name: str, first: int, size: int) -> list[list[float]]:
    pattern = library.pattern(name)
    expect(0 <= first < len(pattern.times) and size > 0, OUT_OF_RANGE, "There is no such point.")
    times = [time // GRID / 1e8 for time in pattern.times]
    return [times[first : first + size], pattern.levels[first : first + size]]


@function("setMeasureEvent", online=False)
def set_measure_event(
    library: LibraryState,
    name: str,
    event: str,
    time: float,
    points: int,
    interval: float,
    average: float,
    data: int,
) -> None:
    pattern = library.pattern(name)
    expect(event, BAD_STRING, "An event needs a name.")
    expect(points > 0 and data in (_AVERAGED, _RAW), OUT_OF_RANGE, "Bad points or kind of data.")
    timing = on_grid(interval, 10e-9, "The interval"), on_grid(average, 0, "The averaging")
    pattern.add_event(SamplingEvent(on_grid(time, 0, "The time"), points, *timing, data == _RAW))


@function("setRangeEvent", online=False)
def set_range_event(library: LibraryState, name: str, event: str, time: float, code: int) -> None:
    pattern = library.pattern(name)
    expect(event, BAD_STRING, "An event needs a name.")
    expect(code in _CURRENT_RANGES, OUT_OF_RANGE, f"There is no current range {code}.")
    pattern.ranges[on_grid(time, 0, "The time")] = FULL_SCALES[code]


@function("addSequence", online=False)
def add_sequence(library: LibraryState, channel: int, name: str, loops: float) -> None:
    add_sequences(library, channel, [name], [loops], 1)


@function("addSequences", online=False)
def add_sequences(
    library: LibraryState, channel: int, names: list[str], loops: list[float], count: int
) -> None:
    slot, position = divmod(channel, 100)
    expect(1 <= slot <= 10 and position in (1, 2), NO_CHANNEL, f"There is no channel {channel}.")
    expect(0 < count <= min(len(names), len(loops)), OUT_OF_RANGE, "The size is wrong.")
    expect(min(loops[:count]) >= 1, OUT_OF_RANGE, "A pattern must be played at least once.")
    entries = [(library.pattern(names[n]), round(loops[n])) for n in range(count)]
    library.sequences.setdefault(channel, []).extend(entries)
    library.sequencer.change_setup()
