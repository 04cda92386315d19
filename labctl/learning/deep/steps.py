"""Keeps an optimiser's step that is not finite from reaching the cells or the digital weights."""

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from instruments.core.errors import Refused


class FiniteSteps:
    """Refuses such a step of the optimisers that it watches, and leaves the model as it was."""

    def __init__(self, model: nn.Module) -> None:
        self._names: dict[Tensor, str] = {each: name for name, each in model.named_parameters()}
        self._before: dict[Tensor, Tensor] = {}

    def watch(self, optimiser: torch.optim.Optimizer) -> list[RemovableHandle]:
        return [
            optimiser.register_step_pre_hook(self._before_step),
            optimiser.register_step_post_hook(self._after_step),
        ]

    def _before_step(self, optimiser: torch.optim.Optimizer, *arguments: object) -> None:
        """A bad gradient is refused here, before it can spoil the optimiser's own averages."""
        stepped = [each for group in optimiser.param_groups for each in group["params"]]
        for each in stepped:
            if each.grad is not None and not _is_finite(each.grad):
                raise self._refusal("The gradient of {} is", each)
        self._before = {each: each.detach().clone() for each in stepped if each.requires_grad}

    def _after_step(self, *arguments: object) -> None:
        before, self._before = self._before, {}
        if spoilt := [each for each in before if not _is_finite(each)]:
            for each, value in before.items():
                each.detach().copy_(value)
            raise self._refusal("The optimiser made {}", spoilt[0])

    def _refusal(self, subject: str, weight: Tensor) -> Refused:
        return Refused(
            f"{subject.format(self._names.get(weight, 'a parameter'))} infinite or NaN, so this "
            "step was not taken and no cell was pulsed. Lower the learning rate, or check the data."
        )


def _is_finite(values: Tensor) -> bool:
    return bool(values.detach().sum(dtype=torch.float32).isfinite())
