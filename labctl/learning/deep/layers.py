"""Linear and Conv2d modules whose sums are made in cells, with noise from the entropy source."""

import math
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from instruments.roles import Singles
from labctl.learning.posterior import Layer

_MOST_VALUES = 2**25  # of the patches that are laid out at once

Module = TypeVar("Module", nn.Linear, nn.Conv2d)


def on_host(values: Tensor) -> Singles:
    """A contiguous copy."""
    # Both allocators avoid a fault for each page: one keeps its blocks, and one uses huge pages.
    if values.is_cuda:
        copy = torch.empty(values.shape, dtype=torch.float32, pin_memory=True)
    else:
        copy = torch.from_numpy(np.empty(values.shape, np.float32))
    return copy.copy_(values.detach()).numpy()


def matrix_view(module: nn.Linear | nn.Conv2d, weight: Tensor) -> Tensor:
    """The weights in the order of their cells: groups, kernel rows and columns, inputs, outputs."""
    if isinstance(module, nn.Linear):
        return weight.T
    return torch.unflatten(weight, 0, (module.groups, -1)).permute(0, 3, 4, 2, 1)


def matrix_shape(module: nn.Linear | nn.Conv2d) -> tuple[int, int]:
    *rows, columns = matrix_view(module, module.weight).shape
    return math.prod(rows), columns


class _InCells(torch.autograd.Function):
    """Forward through the array, and backward through the last read of each cell."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, layer: "InSitu[Any]") -> Tensor:
        context.save_for_backward(inputs, weight)
        context.layer = layer
        return layer.physical_sums(inputs)

    @staticmethod
    def backward(context: Any, errors: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        inputs, weight = context.saved_tensors
        layer: InSitu[Any] = context.layer
        return *layer.gradients(inputs, weight, errors, context.needs_input_grad[:2]), None


class InSitu(ABC, Generic[Module]):
    """Stands in for a module's `forward`. Within it, inputs and outputs have channels last."""

    def __init__(self, module: Module, layer: Layer, gain: Tensor, groups: int = 1) -> None:
        """`gain` is 1 and multiplies the noise, so its gradient is that of ln σ."""
        self.module: Module = module
        self._noise = layer.noise
        self._gain = gain
        self._matrices = layer.matrix.split(groups)

    def physical_sums(self, inputs: Tensor) -> Tensor:
        if inputs.numel() and inputs.min() < 0:  # a duration has no sign, so that takes two reads
            return self.physical_sums(inputs.relu()).sub_(self.physical_sums((-inputs).relu()))
        vectors, leading = self._vectors(inputs)
        groups = []
        for matrix, group in zip(
            self._matrices, vectors.chunk(len(self._matrices), -1), strict=True
        ):
            parts = group.split(max(_MOST_VALUES // math.prod(group.shape[1:]), 1))
            flat = (on_host(part).reshape(-1, matrix.shape[0]) for part in parts)
            sums = [torch.from_numpy(matrix.multiply(each)).to(inputs) for each in flat]
            groups.append(_joined(sums, 0))
        return _joined(groups, 1).view(*leading, -1)

    def _outputs(self, inputs: Tensor) -> Tensor:
        weight, bias = self.module.weight, self.module.bias
        inputs = inputs.to(weight.dtype)
        if self._matrices[0].tiles and inputs.numel():
            sums: Tensor = _InCells.apply(inputs, weight, self)  # type: ignore[no-untyped-call]
        else:
            sums = self._digital_sums(inputs)
        norms = (self._squared_norms(inputs) + 1e-12).sqrt()
        if self.module.training:
            norms = norms * self._gain
        by_group = sums.unflatten(-1, (len(self._matrices), -1))
        noise = torch.from_numpy(self._noise.draw(1, sums.numel())).to(sums).view(by_group.shape)
        outputs = torch.addcmul(by_group, noise, norms[..., None]).flatten(-2)
        return outputs if bias is None else outputs + bias

    @abstractmethod
    def __call__(self, input: Tensor) -> Tensor: ...

    @abstractmethod
    def gradients(
        self, inputs: Tensor, weight: Tensor, errors: Tensor, wanted: tuple[bool, bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        """At the inputs and at the weight, if they are wanted."""

    @abstractmethod
    def _vectors(self, inputs: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        """A view of the vectors to multiply, and the shape that they are counted in."""

    @abstractmethod
    def _digital_sums(self, inputs: Tensor) -> Tensor: ...

    @abstractmethod
    def _squared_norms(self, inputs: Tensor) -> Tensor:
        """Of each vector, with one for each group in the last dimension."""


class LinearInSitu(InSitu[nn.Linear]):
    def __call__(self, input: Tensor) -> Tensor:
        rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1])
        return self._outputs(rows).reshape(*input.shape[:-1], self.module.out_features)

    def gradients(
        self, inputs: Tensor, weight: Tensor, errors: Tensor, wanted: tuple[bool, bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        return errors @ weight if wanted[0] else None, errors.T @ inputs if wanted[1] else None

    def _vectors(self, inputs: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        if inputs.shape[1] != self.module.in_features:
            raise _misfit(self.module, inputs.shape[1])
        return inputs, inputs.shape[:1]

    def _digital_sums(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.module.weight)

    def _squared_norms(self, inputs: Tensor) -> Tensor:
        return inputs.square().sum(-1, keepdim=True)


class Conv2dInSitu(InSitu[nn.Conv2d]):
    """Each patch is one vector, and is read with fresh noise."""

    def __init__(self, module: nn.Conv2d, layer: Layer, gain: Tensor) -> None:
        super().__init__(module, layer, gain, module.groups)
        self._spans = [
            spacing * (size - 1) + 1
            for size, spacing in zip(module.kernel_size, module.dilation, strict=True)
        ]
        self._margins: list[int] = []
        for axis in (1, 0):
            if isinstance(module.padding, str):
                both = (self._spans[axis] - 1) * (module.padding == "same")
            else:
                both = 2 * module.padding[axis]
            self._margins += both // 2, both - both // 2
        # PyTorch's convolutions skip the work for a margin of zeros, if it is equal on both sides.
        left, right, top, bottom = self._margins
        self._pads_first = module.padding_mode != "zeros" or (left, top) != (right, bottom)
        padding = (0, 0) if self._pads_first else (top, left)
        self._geometry = module.stride, padding, module.dilation, module.groups

    def __call__(self, input: Tensor) -> Tensor:
        if input.dim() == 3:
            return self(input[None])[0]
        mode = self.module.padding_mode.replace("zeros", "constant")
        images = functional.pad(input, self._margins, mode) if self._pads_first else input
        outputs = _channels_first(self._outputs(images.permute(0, 2, 3, 1).contiguous()))
        # A model may call `view` on what it gets, so it keeps the memory format that it gave.
        channels_last = input.stride(1) == 1 and input.stride(3) == input.shape[1]
        return outputs if channels_last else outputs.contiguous()

    def gradients(
        self, inputs: Tensor, weight: Tensor, errors: Tensor, wanted: tuple[bool, bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        tensors = _channels_first(errors), _channels_first(inputs), weight
        *spacing, groups = self._geometry
        # One call on the real tensors takes half as long as the two functions of `nn.grad`.
        at_inputs, at_weight, _ = torch.ops.aten.convolution_backward(
            *tensors, None, *spacing, False, (0, 0), groups, (*wanted, False)
        )
        return at_inputs.permute(0, 2, 3, 1) if wanted[0] else None, at_weight

    def _vectors(self, inputs: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        module = self.module
        if inputs.shape[3] != module.in_channels:
            raise _misfit(module, inputs.shape[3])
        windows = inputs if self._pads_first else functional.pad(inputs, (0, 0, *self._margins))
        for axis in (0, 1):
            windows = windows.unfold(1 + axis, self._spans[axis], module.stride[axis])
        patches = windows[..., :: module.dilation[0], :: module.dilation[1]].movedim(3, -1)
        return patches, patches.shape[:3]

    def _digital_sums(self, inputs: Tensor) -> Tensor:
        sums = functional.conv2d(_channels_first(inputs), self.module.weight, None, *self._geometry)
        return sums.permute(0, 2, 3, 1)

    def _squared_norms(self, inputs: Tensor) -> Tensor:
        groups = self.module.groups
        squares = inputs.square().unflatten(-1, (groups, -1)).sum(-1)
        ones = squares.new_ones(groups, 1, *self.module.kernel_size)
        in_patches = functional.conv2d(_channels_first(squares), ones, None, *self._geometry)
        # A fast convolution can round a sum of zeros to just below 0.
        return in_patches.permute(0, 2, 3, 1).relu()


def _channels_first(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2)


def _joined(parts: list[Tensor], dimension: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dimension)


def _misfit(module: nn.Module, features: int) -> RuntimeError:
    return RuntimeError(f"{module} was given inputs of {features} features.")
