"""How much of a PyTorch model is in cells, so that a score is not credited to them wrongly."""

from collections.abc import Collection

from torch import nn

_MOST_NAMED = 5


def _weights(model: nn.Module) -> dict[str, int]:
    """The size of each matrix and kernel. Biases and the gains of normalisation are not weights."""
    return {name: each.numel() for name, each in model.named_parameters() if each.dim() > 1}


def share_of(model: nn.Module, names: Collection[str]) -> float:
    sizes = _weights(model)
    return sum(sizes[name] for name in names) / max(sum(sizes.values()), 1)


def coverage_text(model: nn.Module, in_cells: Collection[str]) -> str:
    sizes = _weights(model)
    digital = sorted((name for name in sizes if name not in in_cells), key=lambda n: -sizes[n])
    text = (
        f"{sum(sizes[name] for name in in_cells):,} of the model's {sum(sizes.values()):,} weights "
        f"({100 * share_of(model, in_cells):.3g} %) are in cells."
    )
    return f"{text} These stay digital: {_listed(digital)}." if digital else text


def bypass_text(model: nn.Module, bypassed: list[str], used: Collection[str]) -> str:
    return (
        f"The model never called the module of {_listed(bypassed)}, so those cells summed nothing. "
        f"Cells summed for {100 * share_of(model, used):.3g} % of the weights."
    )


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
