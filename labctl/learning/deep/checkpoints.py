"""PyTorch's state as plain arrays, so that a checkpoint needs no pickle."""

import json
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from labctl.learning.checkpoint_parts import State


def as_array(tensor: torch.Tensor) -> NDArray[Any]:
    widened = tensor.float() if tensor.dtype == torch.bfloat16 else tensor  # NumPy has no such type
    return widened.contiguous().numpy(force=True)


def optimiser_state(optimiser: torch.optim.Optimizer) -> State:
    """JSON, in which each tensor is the name of an array beside it."""
    arrays: State = {}

    def set_aside(tensor: torch.Tensor) -> dict[str, str]:
        name = f"tensor{len(arrays)}"
        arrays[name] = as_array(torch.as_tensor(tensor))
        return {"array": name}

    text = json.dumps(optimiser.state_dict(), default=set_aside)
    return arrays | {"json": np.array(text)}


def restore_optimiser(optimiser: torch.optim.Optimizer, state: State) -> None:
    def fetched(entry: dict[str, Any]) -> object:
        return torch.tensor(state[entry["array"]]) if entry.keys() == {"array"} else entry

    saved = json.loads(str(state["json"]), object_hook=fetched)
    saved["state"] = {int(number): entry for number, entry in saved["state"].items()}
    optimiser.load_state_dict(saved)
