"""The record of what the SMUs and the PMU have been sent, so that nothing is sent twice."""

from collections.abc import Iterable, Mapping

from instruments.k4200.segments import MOST_SEGMENTS

_MOST_SEQUENCES = 512
_VALUES_PER_COMMAND = 128

SegmentArrays = tuple[tuple[str, int, tuple[str, ...]], ...]
"""One Segment Arb sequence: the name, the channel and the values of each of its arrays."""


class SentSettings:
    """KXCI cannot read a setting back, so this is the record of those in force."""

    def __init__(self) -> None:
        self._sent: dict[str, object] = {}

    def changing(self, settings: Mapping[str, object]) -> list[str]:
        """The commands for those settings (a command's start, and its end) that have changed."""
        new = {head: value for head, value in settings.items() if self._sent.get(head) != value}
        self._sent |= new
        return [f"{head} {value}" for head, value in new.items()]


class LoadedTest:
    """What the PMU holds since its last INIT. A new sequence takes the next number."""

    def __init__(self, channels: Iterable[int]) -> None:
        self.channels = set(channels)
        self.numbers: dict[SegmentArrays, int] = {}
        self.settings = SentSettings()

    def has_room(self, sequences: Iterable[SegmentArrays]) -> bool:
        together = {*self.numbers, *sequences}
        segments = sum(len(each[0][2]) for each in together)
        return len(together) <= _MOST_SEQUENCES and segments <= MOST_SEGMENTS

    def defining(self, sequence: SegmentArrays) -> list[str]:
        """The commands for a sequence that the PMU does not hold yet."""
        if sequence in self.numbers:
            return []
        self.numbers[sequence] = n = len(self.numbers) + 1
        return [
            f":PMU:SARB:SEQ:{name}{':ADD' if first else ''} {channel}, {n}, "
            + ", ".join(values[first : first + _VALUES_PER_COMMAND])
            for name, channel, values in sequence
            for first in range(0, len(values), _VALUES_PER_COMMAND)
        ]
