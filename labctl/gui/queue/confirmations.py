"""What the user is asked before a live run, and what they have agreed to already."""

from collections.abc import Sequence

from instruments.safety.exposure import Exposure
from labctl.plugins.procedures import find_procedure, title_of
from labctl.services.jobs import QueuedRun
from labctl.services.measuring import Connection
from labctl.services.queued_recipe import Queued, QueuedRecipe
from procedures.framework.procedure import Procedure


def question_for(jobs: Sequence[Queued], connection: Connection, exposure: Exposure) -> str:
    kinds = [job.kind for job in jobs if isinstance(job, QueuedRun)]
    names = ", ".join(map(_in_words, dict.fromkeys(kinds)))
    parts = [_recipe_in_words(job) for job in jobs if isinstance(job, QueuedRecipe)]
    parts += [f"{len(kinds)} runs of {names}" if len(kinds) > 1 else names]
    runs = " and ".join(filter(None, parts))
    on = ", ".join(filter(None, dict.fromkeys(job.place for job in jobs))) or "the device"
    return f"LIVE: {runs} on {connection.name}\n\nThis applies {exposure} to {on}."


def _in_words(kind: type[Procedure]) -> str:
    """Its title, and any warning that a plug-in has taken its name."""
    return kind.presented().title + title_of(kind).removeprefix(kind.name)


def _recipe_in_words(recipe: QueuedRecipe) -> str:
    kinds = dict.fromkeys(find_procedure(step.procedure) for step in recipe.plan().steps)
    rest = "the rest of " * bool(recipe.resumes)
    return f"{rest}the recipe “{recipe.name}” ({', '.join(map(_in_words, kinds))})"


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
        is_declared = exposure != Exposure()  # a procedure that declares nothing may do anything
        return is_declared and any(level.covers(exposure) for level in self._levels)

    def _turn_to(self, job: QueuedRun) -> None:
        device = job.labels.sample, job.labels.device, job.values.get("cell")
        if device != self._device:
            self._device, self._levels = device, []
