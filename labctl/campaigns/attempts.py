"""What a resumed campaign makes of an earlier attempt at one of its runs."""

import itertools
from pathlib import Path

from instruments.bench import Bench
from instruments.core.roles import Status
from labctl.campaigns.schedule import Item
from labctl.plugins.procedures import find_procedure
from labctl.running.continuation import Continuation, continuation_of, last_of_chain
from labctl.running.migration import is_from_earlier_release
from labctl.storage.checkpoints import checkpoint_path
from labctl.storage.file_names import numbered
from labctl.storage.reader import Run, load, load_bursts


def last_attempt(first: Path) -> Run | None:
    """The latest attempt whose first file is `first`, or what `labctl resume` has made of it."""
    paths = list(itertools.takewhile(Path.exists, numbered(first)))
    return last_of_chain(load(paths[-1], streams=False)) if paths else None


def way_on(earlier: Run) -> Continuation | None:
    """Where the attempt can go on from without sending a pulse twice, if anywhere."""
    if not checkpoint_path(earlier.path).exists():
        return None
    continuation = continuation_of(earlier)
    repeats = continuation.pulses and not find_procedure(earlier.procedure).resumes_after_pulses
    return None if repeats else continuation


def sent_pulses(earlier: Run, item: Item, bench: Bench) -> bool:
    if earlier.cost.get("pulses") or len(load_bursts(earlier.path)):
        return True
    if earlier.cost or not is_from_earlier_release(earlier):
        return False
    # labctl 0.2 noted no bursts, so a run of its that was killed may have sent any that it planned.
    return find_procedure(item.step.procedure)(bench, **item.values).check().pulses > 0


def formed_the_cell(earlier: Run) -> bool:
    """Whether its forming sweep reached the compliance. A volatile cell reads as pristine again."""
    if earlier.procedure != "forming":
        return False
    sweep = load(earlier.path).streams.get("forming")
    return sweep is not None and bool((sweep["status"] & Status.COMPLIANCE.value).any())
