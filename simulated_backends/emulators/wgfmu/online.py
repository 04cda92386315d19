"""The functions that reach the hardware: the session, settings, runs and their values."""

from collections.abc import Container
from typing import Any

from simulated_backends.emulators.wgfmu.channels import AUTO, FORCE_RANGES, SMU, WgfmuChannel
from simulated_backends.emulators.wgfmu.errors import (
    BAD_STRING,
    ERASED,
    FIRMWARE,
    NOT_READY,
    NOT_RUNNING,
    OUT_OF_CONTEXT,
    OUT_OF_RANGE,
    VISA_ERROR,
    expect,
)
from simulated_backends.emulators.wgfmu.library import LibraryState, function
from simulated_backends.emulators.wgfmu.sequencer import IDLE, ILLEGAL
from simulated_backends.emulators.wgfmu.tracks import Track

_MOST_INITIALISATIONS = 150  # in a session, after which one lab's unit failed
_LAST_MOMENT = 1e-3


@function("openSession", online=False)
def open_session(library: LibraryState, address: str) -> None:
    expect(address, BAD_STRING, "The address is empty.")
    expect(not library.open, OUT_OF_CONTEXT, "A session is open already.")
    library.open, library.initialisations = True, 0


@function("closeSession", online=False)
def close_session(library: LibraryState) -> None:
    """The outputs stay as they are."""
    expect(library.open, OUT_OF_CONTEXT, "No session is open.")
    library.open = False


@function("setTimeout")
def set_timeout(library: LibraryState, seconds: float) -> None:
    expect(seconds >= 1, OUT_OF_RANGE, "The time-out must be at least 1 s.")
    library.timeout = seconds


@function("initialize")
def initialise(library: LibraryState) -> None:
    library.initialisations += 1
    expect(library.initialisations < _MOST_INITIALISATIONS, FIRMWARE, "viReadSTB failed.")
    library.sequencer.abort()
    library.sequencer.change_setup()
    for channel in library.sequencer.channels.values():
        channel.reset()


@function("getChannelIdSize")
def channel_count(library: LibraryState) -> list[int]:
    return [len(library.sequencer.channels)]


@function("getChannelIds")
def channel_numbers(library: LibraryState, size: int) -> list[list[int]]:
    return [list(library.sequencer.channels)[:size]]


def _setting(setter: str, getter: str, name: str, allowed: Container[int]) -> None:
    @function(setter)
    def change(library: LibraryState, channel: int, value: int) -> None:
        settings = library.channel(channel).wanted
        expect(value in allowed, OUT_OF_RANGE, f"{value} is not a value of this setting.")
        setattr(settings, name, value)
        library.sequencer.change_setup()

    @function(getter)
    def look(library: LibraryState, channel: int) -> list[int]:
        return [getattr(library.channel(channel).wanted, name)]


_setting("setOperationMode", "getOperationMode", "mode", range(2000, SMU + 1))
_setting("setForceVoltageRange", "getForceVoltageRange", "force_range", (AUTO, *FORCE_RANGES))
_setting("setMeasureMode", "getMeasureMode", "measures", (4000, 4001))
_setting("setMeasureVoltageRange", "getMeasureVoltageRange", "voltage_range", (5001, 5002))
_setting("setMeasureCurrentRange", "getMeasureCurrentRange", "current_range", range(6001, 6006))
_setting("setMeasureEnabled", "isMeasureEnabled", "measuring", (7000, 7001))


@function("connect")
def connect(library: LibraryState, number: int) -> None:
    channel = library.channel(number)
    channel.connected = True
    channel.force(channel.level)


@function("disconnect")
def disconnect(library: LibraryState, number: int) -> None:
    channel = library.channel(number)
    channel.connected = False
    channel.force(0.0)


def _sent(library: LibraryState, channels: list[WgfmuChannel]) -> dict[int, Track]:
    """Send the channels that play their sequences. Each then outputs its first voltage."""
    playing = [channel for channel in channels if channel.will_play]
    sequences = {each.number: library.sequences.get(each.number, []) for each in playing}
    tracks = {each.number: each.track(sequences[each.number]) for each in playing}
    for entries in sequences.values():
        patterns = {id(pattern): pattern for pattern, _ in entries}.values()
        parts = sum(len(each.times) + 2 * len(each.events) + len(each.ranges) for each in patterns)
        library.transfer(2 * (len(entries) + parts))
    library.sequencer.abort()
    for channel in playing:
        channel.apply(tracks[channel.number].level_at(0))
    return tracks


@function("update")
def update(library: LibraryState) -> None:
    _sent(library, list(library.sequencer.channels.values()))
    library.sequencer.change_setup()


@function("updateChannel")
def update_channel(library: LibraryState, number: int) -> None:
    _sent(library, [library.channel(number)])
    library.sequencer.change_setup()


@function("execute")
def execute(library: LibraryState) -> None:
    tracks = _sent(library, list(library.sequencer.channels.values()))
    expect(tracks, OUT_OF_CONTEXT, "No channel is connected in Fast IV or PG mode.")
    library.sequencer.start(tracks)


@function("abort")
def abort(library: LibraryState) -> None:
    expect(library.sequencer.running, NOT_RUNNING, "The sequencer is not running.")
    library.sequencer.abort()


@function("waitUntilCompleted")
def wait_until_completed(library: LibraryState) -> None:
    sequencer = library.sequencer
    expect(sequencer.status not in (IDLE, ILLEGAL), NOT_RUNNING, "The sequencer is not running.")
    left = sequencer.running * (sequencer.total - sequencer.elapsed) + _LAST_MOMENT
    library.clock.wait(min(left, library.timeout))
    library.transfer(0)
    expect(left <= library.timeout, VISA_ERROR, "The time-out has passed.")


@function("getStatus")
def status(library: LibraryState) -> list[float]:
    sequencer = library.sequencer
    return [sequencer.status, float(sequencer.elapsed), sequencer.total * bool(sequencer.tracks)]


@function("getChannelStatus")
def channel_status(library: LibraryState, number: int) -> list[float]:
    library.channel(number)
    return status(library) if number in library.sequencer.tracks else [IDLE, 0.0, 0.0]


def _data(library: LibraryState, number: int) -> tuple[Any, Any]:
    library.channel(number)
    sequencer = library.sequencer
    expect(not sequencer.erased, ERASED, "A change of the set-up has erased the result.")
    expect(sequencer.tracks, NOT_READY, "Nothing has been run.")
    return sequencer.data(number)


@function("getMeasureValueSize")
def value_count(library: LibraryState, number: int) -> list[int]:
    times, values = _data(library, number)
    return [len(values), len(times)]


@function("getMeasureValues")
def values(library: LibraryState, number: int, first: int, size: int) -> list[list[float]]:
    times, taken = _data(library, number)
    expect(0 <= first < len(times) and size > 0, OUT_OF_RANGE, "There is no such value.")
    expect(first < len(taken), NOT_READY, "That value has not been taken yet.")
    wanted = slice(first, min(first + size, len(taken)))
    library.transfer(2 * len(taken[wanted]))
    return [times[wanted].tolist(), taken[wanted].tolist()]


@function("getMeasureValue")
def value(library: LibraryState, number: int, index: int) -> list[float]:
    return [column[0] for column in values(library, number, index, 1)]
