"""`bayesnn`'s networks in PyTorch."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from instruments.core.roles import Singles
from labctl.learning.bayesnn.architectures import KERNEL, Architecture
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.deep.bridge import Bridge, placeable
from labctl.learning.deep.checkpoints import optimiser_state, restore_optimiser
from labctl.learning.deep.steps import FiniteSteps
from labctl.learning.posterior.networks import Classifier
from labctl.learning.posterior.weight_noise import WeightNoise
from labctl.learning.weights.array_weights import ArrayWeights

_DECAY = 0.1


class _AsImages(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._shape = shape

    def forward(self, rows: Tensor) -> Tensor:
        return rows.view(-1, *self._shape).permute(0, 3, 1, 2)


def build_model(architecture: Architecture) -> nn.Sequential:
    """It takes flat examples. Batch normalisation, of the pixels too, is digital."""
    shapes, model = iter(architecture.shapes), nn.Sequential()
    if architecture.stages:
        image = architecture.image
        model.append(_AsImages(image)).append(nn.BatchNorm2d(image[2], affine=False))
    for stage in architecture.stages:
        for rows, channels in (next(shapes) for _ in stage):
            model.append(nn.Conv2d(rows // KERNEL**2, channels, KERNEL, padding=1, bias=False))
            model.append(nn.BatchNorm2d(channels)).append(nn.ReLU(inplace=True))
        model.append(nn.MaxPool2d(2, ceil_mode=True))
    model.append(nn.Flatten())
    for shape in shapes:
        model.append(dense := nn.Linear(*shape)).append(nn.ReLU())
        nn.init.zeros_(dense.bias)
    del model[-1]
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    return model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def build_optimiser(
    model: nn.Module, architecture: Architecture, scales: Sequence[float]
) -> torch.optim.Optimizer:
    """Each group's step size is the schedule's, times its `factor`."""
    if not architecture.stages:
        return torch.optim.SGD([{"params": model.parameters(), "factor": 1.0}])
    # Batch normalisation hides a layer's size from the loss. Steps and decay that are shares of
    # its scale keep every layer spread over its cells' range.
    placed = placeable(model)
    groups = [
        {"params": [modules[0].weight], "factor": scale, "weight_decay": _DECAY / scale}
        for modules, scale in zip(placed.values(), scales, strict=True)
    ]
    digital = [weight for name, weight in model.named_parameters() if name not in placed]
    groups.append({"params": digital, "factor": 1.0, "weight_decay": 0.0})
    return torch.optim.AdamW(groups, fused=True)


def descend(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    inputs: Singles,
    labels: NDArray[np.uint8],
    rate: float,
) -> tuple[float, int]:
    """One ordinary step. Returns the summed loss and the number right."""
    outputs = model.train()(_on_device_of(model, inputs))
    truth = _on_device_of(model, labels.astype(np.int64))
    loss = functional.cross_entropy(outputs, truth)
    optimiser.zero_grad()
    loss.backward()
    for group in optimiser.param_groups:
        group["lr"] = rate * group["factor"]
    optimiser.step()
    return loss.item() * len(labels), int((outputs.argmax(1) == truth).sum())


def probabilities(model: nn.Module, inputs: Singles) -> Singles:
    with torch.no_grad():
        outputs: Tensor = model.eval()(_on_device_of(model, inputs))
    return outputs.softmax(1).numpy(force=True)


class TorchClassifier(Bridge, Classifier):
    def __init__(
        self, architecture: Architecture, weights: ArrayWeights, noises: Sequence[WeightNoise]
    ) -> None:
        model = build_model(architecture)
        super().__init__(model, placeable(model), weights, noises)
        scales = [matrix.scale for matrix in weights.matrices]
        self._optimiser = build_optimiser(self.model, architecture, scales)
        FiniteSteps(model).watch(self._optimiser)

    @property
    def processor(self) -> str:
        device = next(self.model.parameters()).device
        return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()

    def learn(self, inputs: Singles, labels: NDArray[np.uint8], rate: float) -> tuple[float, int]:
        outcome = descend(self.model, self._optimiser, inputs, labels, rate)
        self.take_step_of(self._optimiser)
        return outcome

    def state(self) -> State:
        return super().state() | as_part("optimiser", optimiser_state(self._optimiser))

    def restore(self, state: State) -> None:
        super().restore(state)
        restore_optimiser(self._optimiser, part_of(state, "optimiser"))

    def _probabilities(self, inputs: Singles) -> Singles:
        return probabilities(self.model, inputs)


def _on_device_of(model: nn.Module, values: NDArray[np.generic]) -> Tensor:
    return torch.tensor(values, device=next(model.parameters()).device)
