"""The choices that `place` stores with its run, and takes from a run that it resumes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from instruments.core.errors import Refused
from labctl.learning.posterior.weight_noise import USUAL_SIGMA_LIMIT
from labctl.learning.rules.choosing import DEFAULT_RESOLUTION, DEFAULT_RULE
from labctl.storage.reader import Run

_KL_WEIGHT = 0.005
_UNSTORED_BY_0_2 = {"rule": DEFAULT_RULE, "resolution": 1, "bayesian": True}
_FIXED = "rule", "resolution", "bayesian"  # the checkpoint depends on them


class TrainingChoices(NamedTuple):
    rule: str = DEFAULT_RULE
    resolution: float = DEFAULT_RESOLUTION
    tile_rows: int | None = None
    bayesian: bool = False
    kl_weight: float | Sequence[float] = _KL_WEIGHT
    sigma_limit: float | Sequence[float] = USUAL_SIGMA_LIMIT


def training_choices(earlier: Run | None, **values: Any) -> TrainingChoices:
    """A value of None is that of the `earlier` run, or else the default."""
    given = {name: value for name, value in values.items() if value is not None}
    has_noise = "kl_weight" in given or "sigma_limit" in given
    before: dict[str, Any] = {"bayesian": has_noise}
    if earlier:
        before = _UNSTORED_BY_0_2 | earlier.parameters
        for name in _FIXED:
            if given.get(name, before[name]) != before[name]:
                raise Refused(f"{earlier.path} had another choice. Give {name}={before[name]!r}.")
    kept = {name: before[name] for name in TrainingChoices._fields if name in before}
    choices = TrainingChoices(**kept | given)
    if has_noise and not choices.bayesian:
        raise Refused("kl_weight and sigma_limit have no effect without bayesian=True.")
    return choices
