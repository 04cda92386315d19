"""Time series for a reservoir: a standard task, or a user's own file."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused, unknown
from instruments.core.roles import Floats
from labctl.analysis.tables.quantities import split_heading
from labctl.importers import import_file
from labctl.storage.file_names import RUN_SUFFIXES
from labctl.storage.reader import load

FEWEST_SAMPLES, MOST_SAMPLES = 200, 100_000
_USUAL_SAMPLES = 3000
_ONTO_THE_ATTRACTOR = 100  # steps


class TimeSeries(NamedTuple):
    """At each step the reservoir is given the input, and the readout is asked for the target."""

    inputs: Floats
    targets: Floats


def _henon(count: int, rng: np.random.Generator) -> TimeSeries:
    x = [0.0, rng.uniform(-0.1, 0.1)]
    while len(x) <= _ONTO_THE_ATTRACTOR + count:
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return TimeSeries(np.array(x[-count - 1 : -1]), np.array(x[-count:]))


def _narma2(count: int, rng: np.random.Generator) -> TimeSeries:
    inputs, y = rng.uniform(0, 0.5, count), [0.0, 0.0]
    for value in inputs:
        y.append(0.4 * y[-1] + 0.4 * y[-1] * y[-2] + 0.6 * value**3 + 0.1)
    return TimeSeries(inputs, np.array(y[2:]))


TASKS: dict[str, Callable[[int, np.random.Generator], TimeSeries]] = {
    "henon": _henon,
    "narma2": _narma2,
}


def standard_series(task: str, samples: int | None, seed: int) -> TimeSeries:
    return TASKS[task](samples or _USUAL_SAMPLES, np.random.default_rng(seed))


def read_series(path: Path, column: str | None, target: str | None, horizon: int) -> TimeSeries:
    """The target is its own column, or else the input's, `horizon` rows later."""
    if not path.is_file():
        raise Refused(f"There is no series '{path}'. Give {', '.join(TASKS)} or a file of numbers.")
    columns = _columns(path)
    if column is None:
        # A clock or a row number only ever rises.
        others = [name for name in columns if name != (target and _named(target, columns))]
        signals = [name for name in others if not (np.diff(columns[name]) > 0).all()] or others
        if len(signals) != 1:
            raise Refused(f"{path} has the columns {', '.join(columns)}. Give column=NAME.")
        column = signals[0]
    names = _named(column, columns), _named(target or column, columns)
    for name in names:
        if (gaps := np.flatnonzero(~np.isfinite(columns[name]))).size:
            raise Refused(f"In {path}, value {gaps[0] + 1} of {name} is missing. Fill it in.")
    if names[0] == names[1] and not horizon:
        raise Refused("With horizon=0 the target is the input itself. Give another target.")
    inputs, targets = (columns[name] for name in names)
    return TimeSeries(inputs[: max(len(inputs) - horizon, 0)], targets[horizon:])


def _columns(path: Path) -> dict[str, Floats]:
    with tempfile.TemporaryDirectory() as folder:
        is_run = path.suffix.lower() in RUN_SUFFIXES
        run = load(path) if is_run else import_file(path, out=Path(folder, "series.h5"))
        tables = [stream for stream in run.streams.values() if stream.rows >= FEWEST_SAMPLES]
        if len(tables) != 1:
            raise Refused(
                f"{path} must hold one table of at least {FEWEST_SAMPLES} rows, and has "
                f"{len(tables)}. Save the series alone, with a row for each step."
            )
        found = {name: np.asarray(tables[0][name]) for name in tables[0]}
    return {n: v.astype(float) for n, v in found.items() if v.ndim == 1 and v.dtype.kind in "biuf"}


def _named(name: str, columns: dict[str, Floats]) -> str:
    """Its case and its unit may be left out."""
    wanted = name.strip().lower()
    alike = [each for each in columns if wanted in (each.lower(), split_heading(each)[0].lower())]
    if name not in columns and len(alike) != 1:
        raise unknown("column", name, columns)
    return name if name in columns else alike[0]
