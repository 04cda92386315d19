"""Where each layer's weights live, and whether they fit there."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from instruments.bench import Bench
from instruments.core.errors import Refused, unknown
from labctl.learning.rules.choosing import find_rule

ARRAY = "array"  # the bench's own
SIMULATED = "simulated"  # a simulated array beside the bench
SOFTWARE = "software"  # floating-point numbers
PLACES = ARRAY, SIMULATED, SOFTWARE

Shapes = Sequence[tuple[int, int]]


def places_of(placement: str | Sequence[str], layers: int) -> list[str]:
    """One place for each layer, from one for all or a list such as `simulated,array`."""
    words = placement.split(",") if isinstance(placement, str) else placement
    places = [word.strip().lower() for word in words]
    for place in places:
        if place not in PLACES:
            raise unknown("placement", place, PLACES)
    if len(places) not in (1, layers):
        raise Refused(
            f"The placement names {len(places)} places, and the network has {layers} layers of "
            "weights. Give one place for each, or one for all."
        )
    return places * (layers // len(places))


def cells_per_weight(rule: str, signed: bool = True) -> int:
    return (1 + signed) * find_rule(rule).copies


def cells_needed(shapes: Shapes, places: Sequence[str], cells_each: int, place: str = ARRAY) -> int:
    placed = (shape for shape, at in zip(shapes, places, strict=True) if at == place)
    return cells_each * sum(rows * columns for rows, columns in placed)


def check_fits(
    bench: Bench,
    shapes: Shapes,
    placement: str | Sequence[str],
    cells_each: int,
    place: str = ARRAY,
) -> None:
    """Refuse the layers at `place` if they need more cells than this bench has. Nothing is sent."""
    places = places_of(placement, len(shapes))
    cells = cells_needed(shapes, places, cells_each, place)
    if cells and cells > bench.array.size:
        raise Refused(
            f"These layers need {cells:,} cells, and the array of '{bench.name}' has "
            f"{bench.array.size:,}. Use smaller layers, or place some elsewhere, as in "
            "placement=simulated,array. The largest built-in array is sim:array-large:DEVICE."
        )


def open_companion(
    bench: Bench, device: str, snapshot: Mapping[str, ArrayLike] | None = None
) -> Bench:
    if not all(run.may_simulate for run in bench.context.chain):
        raise Refused("This run has simulated layers. Give simulated=True to labctl.session.")
    if bench.open_companion is None:
        raise Refused(f"The bench '{bench.name}' cannot have simulated layers beside it.")
    companion = bench.open_companion(device)
    if snapshot:
        companion.restore({name: np.asarray(value) for name, value in snapshot.items()})
    return companion
