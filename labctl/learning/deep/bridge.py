"""Ties a PyTorch model's weights to cells. Its parameters then show the last read of each."""

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from instruments.core.errors import Refused
from instruments.core.roles import Singles
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.deep.checkpoints import as_array
from labctl.learning.deep.layers import (
    ConvolutionInSitu,
    LinearInSitu,
    Placeable,
    matrix_shape,
    matrix_view,
    on_host,
)
from labctl.learning.posterior.networks import Layer, Posterior
from labctl.learning.posterior.weight_noise import WeightNoise
from labctl.learning.weights.array_weights import ArrayWeights
from procedures.framework.streams import Column, Sink, Streams

Modules = dict[str, list[Placeable]]
"""The modules that share each weight, by its name."""


def placeable(model: nn.Module) -> Modules:
    """What can go in cells. A subclass cannot, as it may compute something else."""
    names: dict[Tensor, str] = {weight: name for name, weight in model.named_parameters()}
    found: Modules = {}
    for module in model.modules():
        is_plain = type(module) in (nn.Linear, nn.Conv1d, nn.Conv2d)
        if is_plain and isinstance(module, Placeable) and module.weight in names:
            found.setdefault(names[module.weight], []).append(module)
    return found


def shapes_of(layers: Modules) -> list[tuple[int, int]]:
    return [matrix_shape(modules[0]) for modules in layers.values()]


def weights_of(layers: Modules) -> list[Singles]:
    """As inputs × outputs."""
    return [
        on_host(matrix_view(module, module.weight)).reshape(matrix_shape(module))
        for module, *_ in layers.values()
    ]


def model_streams(model: nn.Module) -> Streams:
    """One row, with a column for each entry of the `state_dict`."""
    arrays = _state_of(model).items()
    return {"model": {name: Column("", a.dtype.str[1:], a.shape) for name, a in arrays}}


class _Tie:
    """One weight parameter and its cells."""

    def __init__(self, name: str, modules: list[Placeable], layer: Layer) -> None:
        self.name, self.layer = name, layer
        self.weight = modules[0].weight
        self.gain = torch.ones((), requires_grad=True)
        self._modules = modules
        self._in_cell_order = partial(matrix_view, modules[0])
        self.show_read_back()
        # A hook also keeps a Transformer's fused path from going round the modules.
        self._hooks = [module.register_forward_pre_hook(self._check) for module in modules]
        for module in modules:
            vars(module)["forward"] = (
                LinearInSitu(module, layer, self.gain)
                if isinstance(module, nn.Linear)
                else ConvolutionInSitu(module, layer, self.gain)
            )

    @property
    def called(self) -> bool:
        return any(vars(module)["forward"].called for module in self._modules)

    def wanted_change(self) -> Singles:
        """What an optimiser has just done to the parameter."""
        change = self.weight.detach() - self._shown.to(self.weight)
        return on_host(self._in_cell_order(change)).reshape(self.layer.matrix.shape)

    def show_read_back(self) -> None:
        matrix, weight = self.layer.matrix, self.weight.detach()
        view = self._in_cell_order(weight)
        view.copy_(torch.from_numpy(matrix.read_back).view(view.shape))
        self._shown = weight.mul_(matrix.scale).clone()

    def show_step(self) -> None:
        """As `show_read_back`, but quicker after an update, which pulses few cells."""
        matrix, weight = self.layer.matrix, self.weight.detach()
        if (stepped := matrix.stepped()) is None:
            self.show_read_back()
            return
        self._shown = self._shown.to(weight)
        view = self._in_cell_order(self._shown)
        places = tuple(map(torch.tensor, np.unravel_index(stepped, view.shape)))
        view[places] = torch.from_numpy(matrix.read_back.take(stepped)).to(weight) * matrix.scale
        weight.copy_(self._shown)

    def release(self) -> None:
        self.show_read_back()
        for module, hook in zip(self._modules, self._hooks, strict=True):
            hook.remove()
            del vars(module)["forward"]

    def __reduce__(self) -> NoReturn:
        raise Refused("A placed model cannot be copied or pickled. Take its state_dict.")

    def _check(self, module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if not torch.equal(self.weight, self._shown.to(self.weight)):
            raise Refused(
                f"{self.name} was changed, and its cells were not. Load weights before the model "
                "is placed, and step only an optimiser that has been through `pulsed`."
            )


class Bridge(Posterior):
    def __init__(
        self,
        model: nn.Module,
        modules: Modules,
        weights: ArrayWeights,
        noises: Sequence[WeightNoise],
    ) -> None:
        super().__init__(weights, noises)
        self.model = model
        self._ties = [
            _Tie(*each, layer) for each, layer in zip(modules.items(), self.layers, strict=True)
        ]
        self._stepped = self._ties

    def uncalled(self) -> list[str]:
        """The weights whose modules have not been called, so that their cells summed nothing."""
        return [tie.name for tie in self._ties if not tie.called]

    def take_step_of(self, optimiser: torch.optim.Optimizer) -> None:
        """Ask the cells for the change that it has made, and move each σ. `update` follows."""
        own = {weight for group in optimiser.param_groups for weight in group["params"]}
        self._stepped = [t for t in self._ties if t.weight in own and t.weight.grad is not None]
        for tie in self._stepped:
            tie.layer.matrix.change(tie.wanted_change())
            if tie.gain.grad is not None and tie.gain.grad.isfinite():
                tie.layer.noise.learn(float(tie.gain.grad))
            tie.gain.grad = None

    def update(self, step: int, rate: float) -> int:
        pulsed = super().update(step, rate)
        for tie in self._stepped:
            tie.layer.matrix.bank.read_pulsed()  # PyTorch's backward pass needs the weights
            tie.show_step()
        return pulsed

    def refresh(self) -> None:
        super().refresh()
        self._show_read_backs()

    def release(self) -> None:
        """Leave an ordinary model, with the weights as last read."""
        for tie in self._ties:
            tie.release()

    def state(self) -> State:
        return super().state() | as_part("model", _state_of(self.model))

    def restore(self, state: State) -> None:
        super().restore(state)
        saved = {name: torch.tensor(array) for name, array in part_of(state, "model").items()}
        self.model.load_state_dict(self.model.state_dict() | saved)
        self._show_read_backs()

    def record_digital(self, sink: Sink) -> None:
        self._show_read_backs()  # a run may have been stopped within a step
        sink.record("model", **{k: a[np.newaxis] for k, a in _state_of(self.model).items()})

    def _learning(self) -> list[Layer]:
        return [tie.layer for tie in self._stepped]

    def _show_read_backs(self) -> None:
        for tie in self._ties:
            tie.show_read_back()


def _state_of(model: nn.Module) -> State:
    entries = model.state_dict().items()
    return {k: as_array(v) for k, v in entries if isinstance(v, Tensor) and v.numel()}
