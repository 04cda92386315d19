"""What the user is asked before a live run, and what they have agreed to already."""

from instruments.safety.exposure import Exposure
from labctl.plugins.procedures import title_of
from labctl.services.jobs import QueuedRun
from labctl.services.measuring import Connection


def question_for(jobs: list[QueuedRun], connection: Connection, exposure: Exposure) -> str:
    names = ", ".join(map(title_of, dict.fromkeys(job.kind for job in jobs)))
    runs = f"{len(jobs)} runs of {names}" if len(jobs) > 1 else names
    on = ", ".join(filter(None, dict.fromkeys(job.place for job in jobs))) or "the device"
    return f"LIVE: {runs} on {connection.name}\n\nThis applies {exposure} to {on}."


class AgreedStress:
    """The levels that the user has accepted for the device that is being worked by hand.

    Levels are never merged: 3 V at 10 µA and 1 V at 1 mA do not add up to 3 V at 1 mA.
    """

    def __init__(self) -> None:
        self._device: object = None
        self._levels: list[Exposure] = []

    def forget(self) -> None:
        self._levels = []

    def add(self, job: QueuedRun, exposure: Exposure) -> None:
        self._turn_to(job)
        self._levels.append(exposure)

    def covers(self, job: QueuedRun, exposure: Exposure) -> bool:
        self._turn_to(job)
        return any(_is_within(exposure, level) for level in self._levels)

    def _turn_to(self, job: QueuedRun) -> None:
        device = job.labels.sample, job.labels.device, job.values.get("cell")
        if device != self._device:
            self._device, self._levels = device, []


def _is_within(exposure: Exposure, level: Exposure) -> bool:
    return (
        exposure != Exposure()  # a procedure that declares nothing may do anything
        and level.lowest <= exposure.lowest
        and exposure.highest <= level.highest
        and abs(exposure.across) <= abs(level.across)
        and exposure.current <= level.current
        and exposure.pulses <= level.pulses
    )
