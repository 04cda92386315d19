"""Checks recipes on the bench's simulated counterpart, and reads those that have been run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from instruments.core.errors import Aborted, Refused
from instruments.safety.exposure import Exposure
from labctl.campaigns.outcomes import Outcomes
from labctl.campaigns.rehearsal import check_on_stand_in, rehearse_campaign
from labctl.campaigns.running import PLAN, campaign_on
from labctl.campaigns.schedule import jobs_of
from labctl.comparing.series import counted
from labctl.plugins.procedures import all_procedures
from labctl.running.plain_words import in_plain_words
from labctl.services.inspection import exposure_of
from labctl.services.jobs import QueuedRun, captions_of
from labctl.services.measuring import Connection
from labctl.services.process import Call
from labctl.services.queued_recipe import Queued, QueuedRecipe
from labctl.services.recipe_file import RecipeFile
from labctl.services.recipe_runs import first_file
from labctl.storage.labels import Labels
from labctl.storage.reader import load


class RecipeCheck(NamedTuple):
    runs: int
    exposure: Exposure
    changes: list[str]  # where a plan of an earlier release is read in today's names


class RecipeVerdict(NamedTuple):
    text: str
    devices: int


def verdict_on(
    connection: Connection, text: str, path: Path | None, labels: Labels, call: Call
) -> RecipeVerdict:
    """What the recipe that is being edited would apply. Raises Refused if it cannot run."""
    if call.stop.is_set():
        raise Aborted("The answer is no longer wanted.")
    recipe = RecipeFile(text, path)
    plan = recipe.plan()
    other = [f"It runs on the connected bench, not on {plan.bench} as its file says."]
    other *= plan.bench not in (None, connection.name)
    try:
        found = _check(connection, recipe.for_its_devices(labels))
    except Refused as refusal:
        kinds = filter(None, (all_procedures().get(step.procedure) for step in plan.steps))
        reason = in_plain_words(str(refusal), captions_of(kinds))
        raise Refused(" ".join([reason, *other])) from None
    count = len(plan.devices)
    runs = counted(found.runs, "run") + f" on {counted(count, 'device')}" * bool(count)
    return RecipeVerdict(" ".join([f"{runs}: {found.exposure}.", *found.changes, *other]), count)


def _check(connection: Connection, recipe: QueuedRecipe) -> RecipeCheck:
    stored = first_file(recipe.resumes, connection.spec) if recipe.resumes else None
    campaign, changes = campaign_on(connection.spec, recipe.plan()), list[str]()
    jobs, exposure = check_on_stand_in(campaign, changes.append, stored)
    return RecipeCheck(sum(len(job.items) for job in jobs), exposure, changes)


def exposure_of_all(connection: Connection, jobs: Sequence[Queued], call: Call) -> Exposure:
    runs = [job for job in jobs if isinstance(job, QueuedRun)]
    recipes = [job for job in jobs if isinstance(job, QueuedRecipe)]
    checks = (_check(connection, each).exposure for each in recipes)
    return sum(checks, exposure_of(connection, runs, call))


def dry_run(connection: Connection, recipe: QueuedRecipe, call: Call) -> dict[str, Any]:
    campaign = campaign_on(connection.spec, recipe.plan())
    return rehearse_campaign(campaign, lambda change: None, call.stop.is_set)


def stored_campaign(path: Path) -> tuple[QueuedRecipe, Outcomes]:
    """What resumes it, and what it has found. `path` is any file in its folder."""
    first = path.resolve().with_name("plan.h5")
    if not first.exists() or (stored := load(first, streams=False)).procedure != PLAN:
        raise Refused(f"{path.name} is not from a recipe. Choose the plan.h5 in a recipe's folder.")
    name, given = first.parent.name.split("_", 1)[-1], stored.parameters
    recipe = QueuedRecipe(
        name, given["plan"], given.get("devices", []), stored.labels.sample, first
    )
    plan = recipe.plan()
    recipe.devices = plan.devices
    cells = stored.summary.get("planned", 0) // sum(len(job.items) for job in jobs_of(plan, 1))
    if plan.cells == "all" and not cells:
        raise Refused(f"{first} does not say how many cells there are. Use `labctl resume` on it.")
    return recipe, Outcomes(plan, jobs_of(plan, cells), first.parent, stored.simulated)
