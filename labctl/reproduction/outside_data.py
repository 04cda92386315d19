"""Data that cannot ship with labctl, and so comes by options."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.learning.data.datasets import load_dataset
from labctl.reproduction.rows import NotRun

DOWNLOAD = "download"

NO_CBRAM_DATA = NotRun("It needs the authors' numbers. Give their folder with --cbram-data.")
NO_FASHION_MNIST = NotRun(
    f"It needs Fashion-MNIST. Give --fashion-mnist FOLDER, or --fashion-mnist {DOWNLOAD}."
)
NO_CIFAR10 = NotRun(
    "It needs CIFAR-10 and labctl's torch extra, and takes hours on a CPU. "
    f"Give --cifar10 FOLDER, or --cifar10 {DOWNLOAD}."
)

_CBRAM_COLUMNS = {
    "iv-threshold": ("voltage", "measured current", "their model's current"),
    "iv-bipolar": ("voltage", "measured current", "their model's current"),
    "relaxation-time": ("amplitude", "width", "relaxation time"),
    "pulse-stream-3bit": ("bits", "slot 1", "slot 2", "slot 3"),
}


class OutsideData(NamedTuple):
    cbram: dict[str, Floats] | None = None  # the authors' tables, by file name
    fashion_mnist: str | None = None  # as `bayesnn` takes its data set
    cifar10: str | None = None


def gather(cbram: Path | None, fashion_mnist: str | None, cifar10: str | None) -> OutsideData:
    """Refuses unusable data now, and not an hour into the run."""
    data = OutsideData(
        {name: _read_table(cbram, name) for name in _CBRAM_COLUMNS} if cbram else None,
        _source(fashion_mnist, "fashion-mnist"),
        _source(cifar10, "cifar10"),
    )
    for source in filter(None, (data.fashion_mnist, data.cifar10)):
        load_dataset(source)
    return data


def _source(given: str | None, name: str) -> str | None:
    if given is None:
        return None
    if given == DOWNLOAD:
        return name
    if not (given and (folder := Path(given).expanduser()).is_dir()):
        raise Refused(f"There is no folder '{given}'. Give --{name} a folder, or '{DOWNLOAD}'.")
    return str(folder.resolve())


def _read_table(folder: Path, name: str) -> Floats:
    path, columns = folder.expanduser() / f"{name}.csv", _CBRAM_COLUMNS[name]
    remedy = f"It needs one heading line, and then numbers for: {', '.join(columns)}."
    if not path.is_file():
        files = ", ".join(f"{each}.csv" for each in _CBRAM_COLUMNS)
        raise Refused(f"There is no {path}. Give --cbram-data a folder that holds {files}.")
    try:
        table = np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2, encoding="utf-8")
    except (OSError, ValueError) as error:
        raise Refused(f"{path} cannot be read ({error}). {remedy}") from None
    if table.shape[1] != len(columns) or not np.isfinite(table).all():
        raise Refused(f"{path} does not hold {len(columns)} columns of numbers. {remedy}")
    return table
