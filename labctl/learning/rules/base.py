"""What an update rule is, and what it may do to the cells."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import sgemm

from instruments.core.catalogue import Catalogue
from instruments.core.errors import Refused
from instruments.core.roles import Conductances, Floats, Indices, Singles
from labctl.learning.checkpoint_parts import State
from procedures.arrays.pulse_calibration import MeasuredResponse

RULES = Catalogue[type["UpdateRule"]]()


class WeightCells(Protocol):
    """The cells that an update rule works on.

    If `signed`, weight n is cell 2n less cell 2n + 1. Otherwise it is cell n. `levels` holds the
    last read of each cell as a share of the range, and a rule keeps it up to date. `response.level`
    turns a conductance into such a share, and `response.step` is the share that one step moves.

    A step is one of the profile's pulses, or a write-verify to the next of its levels. `up` is 1
    for a step up and 0 for one down. A `size` below 1 shortens the pulse to that share of its
    width, and `resolution` is the size that a rule should aim for. Name each cell once in a call.
    """

    weight_count: int
    signed: bool
    levels: Singles
    response: MeasuredResponse
    resolution: float

    def step_and_read(
        self, cells: Indices, up: Indices, size: Floats | float = 1.0
    ) -> Conductances:
        """Move each cell one step, and read it."""

    def step_unread(
        self, cells: Indices, up: Indices, count: Indices | int = 1, size: float = 1.0
    ) -> None:
        """Move each cell `count` steps with no read. All are read at the end of the epoch."""

    def read(self, cells: Indices) -> Conductances:
        """Read cells without moving them."""


class UpdateRule(ABC):
    """Turns wanted changes of weights into pulses. Subclass it to add a choice for `rule=`.

    Set `name` and write `apply`. A training adds what it wants of each weight to `pending`, in
    steps. Draw random numbers from `rng`. That and every attribute that is an array or a number
    go into checkpoints.

    With `copies` above 1 the rule gets so many times the cells that the weights need. The weights
    are in the first, and the rest are the rule's own.
    """

    name: ClassVar[str]
    copies: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            if cls.apply is UpdateRule.apply:
                raise Refused(f"The update rule {cls.__name__} has no method `apply`.")
            RULES.add(cls.name, cls, cls.__module__)

    def __init__(self, cells: WeightCells, rng: np.random.Generator) -> None:
        self.cells = cells
        self.pending: Singles = np.zeros(cells.weight_count, np.float32)
        (self.rng,) = rng.spawn(1)

    @abstractmethod
    def apply(self) -> Indices:
        """Pulse the cells, and take that off `pending` in place. Return the weights pulsed."""

    def add_product(self, layer: slice, inputs: Singles, errors: Singles, steps: float) -> None:
        """Add steps × inputsᵀ × errors to the part of `pending` that belongs to one layer.

        A rule that makes its pulses from the inputs and errors themselves replaces this.
        """
        add_exact_product(self.pending[layer].reshape(inputs.shape[1], -1), inputs, errors, steps)

    def state(self) -> State:
        """What a checkpoint keeps. Extend it and `restore` to keep anything else."""
        kept = np.ndarray | np.generic | int | float
        state = {k: np.asarray(value) for k, value in vars(self).items() if isinstance(value, kept)}
        rng = json.dumps(self.rng.bit_generator.state, default=np.ndarray.tolist)
        return state | {"rng": np.array(rng)}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Go on from what `state` gave."""
        for name, saved in state.items():
            held = vars(self).get(name)
            if name == "rng":
                self.rng.bit_generator.state = json.loads(str(saved))
            elif isinstance(held, np.ndarray) and held.shape == saved.shape:
                held[...] = saved  # the layers hold views of `pending`
            else:
                setattr(self, name, saved.copy() if saved.ndim else saved.item())


def add_exact_product(pending: Singles, inputs: Singles, errors: Singles, steps: float) -> None:
    """Add steps × inputsᵀ × errors, without building that matrix."""
    from instruments.core.sparse import add_product, is_sparse

    if is_sparse(inputs, pending.shape[1]):
        add_product(pending, inputs.T, errors * np.float32(steps))
    else:
        sgemm(steps, errors.T, inputs.T, 1.0, pending.T, trans_b=True, overwrite_c=True)
