"""Dense and convolutional modules whose sums are made in cells."""

import math
from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_input

from instruments.core.roles import Singles
from labctl.learning.posterior.networks import Layer

_MOST_VALUES = 2**25  # of the patches that are laid out at once

Convolution = nn.Conv1d | nn.Conv2d
Placeable = nn.Linear | Convolution
Module = TypeVar("Module", bound=Placeable)


def on_host(values: Tensor) -> Singles:
    """A contiguous copy."""
    # Both allocators avoid a fault for each page: one keeps its blocks, and one uses huge pages.
    if values.is_cuda:
        copy = torch.empty(values.shape, dtype=torch.float32, pin_memory=True)
    else:
        copy = torch.from_numpy(np.empty(values.shape, np.float32))
    return copy.copy_(values.detach()).numpy()


def matrix_view(module: Placeable, weight: Tensor) -> Tensor:
    """The weights in the order of their cells: groups, kernel rows and columns, inputs, outputs."""
    if isinstance(module, nn.Linear):
        return weight.T
    return torch.unflatten(_as_images(weight), 0, (module.groups, -1)).permute(0, 3, 4, 2, 1)


def matrix_shape(module: Placeable) -> tuple[int, int]:
    *rows, columns = matrix_view(module, module.weight).shape
    return math.prod(rows), columns


class _Product(torch.autograd.Function):
    """The cells' sums, with the gradients of exact ones."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, layer: "InSitu[Any]") -> Tensor:
        context.save_for_backward(inputs, weight)
        context.layer = layer
        return layer.sums(inputs).detach()  # a view could not be changed in place, as a ReLU may

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        wanted = context.needs_input_grad[:2]
        return *context.layer.gradients(*context.saved_tensors, errors.contiguous(), wanted), None


class _NoisyProduct(torch.autograd.Function):
    """Sums plus σ‖x‖ε. Its backward pass is written out, which saves most passes over memory."""

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weight: Tensor, gain: Tensor, layer: "InSitu[Any]"
    ) -> Tensor:
        sums = layer.by_group(layer.sums(inputs))
        squares = torch.linalg.vector_norm(layer.by_group(inputs), dim=-1).square()
        norms = (layer.over_vectors(squares) + 1e-12).sqrt()
        noise = torch.from_numpy(layer.noise.draw(1, sums.numel())).to(sums).view(sums.shape)
        context.save_for_backward(inputs, weight, noise, norms)
        context.layer = layer
        outputs: Tensor = sums.addcmul_(noise, norms[..., None]).flatten(-2)
        return outputs.detach()  # a view could not then be changed in place, as a ReLU may

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        layer: InSitu[Any] = context.layer
        inputs, weight, noise, norms = context.saved_tensors
        errors = errors.contiguous()
        at_inputs, at_weight = layer.gradients(inputs, weight, errors, context.needs_input_grad[:2])
        along_noise = torch.linalg.vecdot(layer.by_group(errors), noise)
        if at_inputs is not None:
            shares = layer.back_over_vectors(along_noise / norms, inputs.shape)
            layer.by_group(at_inputs).addcmul_(layer.by_group(inputs), shares[..., None])
        return at_inputs, at_weight, (along_noise * norms).sum().cpu(), None


class InSitu(ABC, Generic[Module]):
    """Stands in for a module's `forward`. Within it, inputs and outputs have channels last."""

    def __init__(self, module: Module, layer: Layer, gain: Tensor, groups: int = 1) -> None:
        """`gain` stands for a factor of 1 on the noise, so its gradient is that of ln σ."""
        self.module: Module = module
        self.noise = layer.noise
        self.called = False
        self._gain = gain
        self._matrices = layer.matrix.split(groups)

    def by_group(self, values: Tensor) -> Tensor:
        groups = len(self._matrices)
        return torch.unflatten(values, -1, (groups, values.shape[-1] // groups))

    def sums(self, inputs: Tensor) -> Tensor:
        if not (self._matrices[0].tiles and inputs.numel()):
            return self._digital_sums(inputs).to(inputs)
        if inputs.min() < 0:  # a duration has no sign, so that takes two reads
            return self.sums(inputs.relu()).sub_(self.sums((-inputs).relu()))
        vectors, leading = self._vectors(inputs)
        groups = []
        for matrix, group in zip(self._matrices, self.by_group(vectors).unbind(-2), strict=True):
            parts = group.split(max(_MOST_VALUES // math.prod(group.shape[1:]), 1))
            flat = (on_host(part).reshape(-1, matrix.shape[0]) for part in parts)
            sums = [torch.from_numpy(matrix.multiply(each)).to(inputs) for each in flat]
            groups.append(_joined(sums, 0))
        return _joined(groups, 1).view(*leading, -1)

    def over_vectors(self, values: Tensor) -> Tensor:
        """Adds up, for each vector, the values of the places that it covers."""
        return values

    def back_over_vectors(self, values: Tensor, shape: torch.Size) -> Tensor:
        """Adds up, for each place in inputs of this shape, the values of the vectors on it."""
        return values

    def _outputs(self, inputs: Tensor) -> Tensor:
        weight, bias = self.module.weight, self.module.bias
        inputs, self.called = inputs.to(weight.dtype), True
        if self.noise.sigma:
            gain = self._gain if self.module.training else self._gain.detach()
            outputs: Tensor = _NoisyProduct.apply(inputs, weight, gain, self)  # type: ignore[no-untyped-call]
        else:
            outputs = _Product.apply(inputs, weight, self)  # type: ignore[no-untyped-call]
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


class ConvolutionInSitu(InSitu[Convolution]):
    """Each patch is one vector, and is read with fresh noise. A series is an image of one row."""

    def __init__(self, module: Convolution, layer: Layer, gain: Tensor) -> None:
        super().__init__(module, layer, gain, module.groups)
        self._kernel, self._stride, self._dilation = (
            (1, *each)[-2:] for each in (module.kernel_size, module.stride, module.dilation)
        )
        self._spans = [
            spacing * (size - 1) + 1
            for size, spacing in zip(self._kernel, self._dilation, strict=True)
        ]
        self._margins: list[int] = []
        for axis in (1, 0):
            if isinstance(module.padding, str):
                both = (self._spans[axis] - 1) * (module.padding == "same")
            else:
                both = 2 * (0, *module.padding)[axis - 2]
            self._margins += both // 2, both - both // 2
        # PyTorch's convolutions skip the work for a margin of zeros, if it is equal on both sides.
        left, right, top, bottom = self._margins
        self._pads_first = module.padding_mode != "zeros" or (left, top) != (right, bottom)
        padding = (0, 0) if self._pads_first else (top, left)
        self._geometry = self._stride, padding, self._dilation, module.groups

    def __call__(self, input: Tensor) -> Tensor:
        if input.dim() == len(self.module.kernel_size) + 1:
            return self(input[None])[0]
        outputs = self._convolved(_as_images(input))
        return outputs[:, :, 0].contiguous() if isinstance(self.module, nn.Conv1d) else outputs

    def _convolved(self, input: Tensor) -> Tensor:
        mode = self.module.padding_mode.replace("zeros", "constant")
        images = functional.pad(input, self._margins, mode) if self._pads_first else input
        outputs = _channels_first(self._outputs(images.permute(0, 2, 3, 1).contiguous()))
        # A model may call `view` on what it gets, so it keeps the memory format that it gave.
        channels_last = input.stride(1) == 1 and input.stride(3) == input.shape[1]
        return outputs if channels_last else outputs.contiguous()

    def gradients(
        self, inputs: Tensor, weight: Tensor, errors: Tensor, wanted: tuple[bool, bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        tensors = _channels_first(errors), _channels_first(inputs), _as_images(weight)
        *spacing, groups = self._geometry
        # One call on the real tensors is quicker than the two functions of `nn.grad`.
        at_inputs, at_weight, _ = torch.ops.aten.convolution_backward(
            *tensors, None, *spacing, False, (0, 0), groups, (*wanted, False)
        )
        return at_inputs.permute(0, 2, 3, 1) if wanted[0] else None, at_weight.view(
            weight.shape
        ) if wanted[1] else None

    def _vectors(self, inputs: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        module = self.module
        if inputs.shape[3] != module.in_channels:
            raise _misfit(module, inputs.shape[3])
        windows = inputs if self._pads_first else functional.pad(inputs, (0, 0, *self._margins))
        for axis in (0, 1):
            windows = windows.unfold(1 + axis, self._spans[axis], self._stride[axis])
        patches = windows[..., :: self._dilation[0], :: self._dilation[1]].movedim(3, -1)
        return patches, patches.shape[:3]

    def _digital_sums(self, inputs: Tensor) -> Tensor:
        sums = functional.conv2d(
            _channels_first(inputs), _as_images(self.module.weight), None, *self._geometry
        )
        return sums.permute(0, 2, 3, 1)

    def over_vectors(self, values: Tensor) -> Tensor:
        sums = functional.conv2d(_channels_first(values), self._ones(values), None, *self._geometry)
        return sums.permute(0, 2, 3, 1).to(values).relu()  # a fast convolution can round below 0

    def back_over_vectors(self, values: Tensor, shape: torch.Size) -> Tensor:
        size = shape[0], self.module.groups, *shape[1:3]
        sums: Tensor = conv2d_input(
            size, self._ones(values), _channels_first(values), *self._geometry
        )
        return sums.permute(0, 2, 3, 1)

    def _ones(self, like: Tensor) -> Tensor:
        return like.new_ones(self.module.groups, 1, *self._kernel)


def _as_images(values: Tensor) -> Tensor:
    """A view of series, or of their kernels, as images of one row."""
    return values[:, :, None] if values.dim() == 3 else values


def _channels_first(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2)


def _joined(parts: list[Tensor], dimension: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dimension)


def _misfit(module: nn.Module, features: int) -> RuntimeError:
    return RuntimeError(f"{module} was given inputs of {features} features.")
