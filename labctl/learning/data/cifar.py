"""CIFAR-10's binary version, as its archive or unpacked."""

import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused

ARCHIVE = "cifar-10-binary.tar.gz"
_BATCHES = {"train": [f"data_batch_{n}.bin" for n in range(1, 6)], "test": ["test_batch.bin"]}
_NAMES = [name for names in _BATCHES.values() for name in names]
_RECORD = np.dtype([("label", "u1"), ("planes", "u1", (3, 32, 32))])


def is_cifar(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("test_batch*"))
    return path.name.lower().endswith((".tar", ".tar.gz", ".tgz", ".tar.xz"))


def read_cifar(path: Path) -> dict[str, NDArray[Any]]:
    arrays = {}
    try:
        batches = _unpacked(path) if path.is_dir() else _packed(path)
        if missing := [name for name in _NAMES if name not in batches]:
            raise Refused(
                f"{path} has no {missing[0]}. CIFAR-10 is read from {ARCHIVE}, as its Python "
                "version is a pickle. Unpack an archive of images, and give its folder."
            )
        for part, names in _BATCHES.items():
            records = np.concatenate([np.frombuffer(batches[name], _RECORD) for name in names])
            arrays[f"x_{part}"] = records["planes"].transpose(0, 2, 3, 1)
            arrays[f"y_{part}"] = records["label"]
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise Refused(f"{path} cannot be read: {cause}. Copy it again.") from None
    return arrays


def _unpacked(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name in _NAMES}


def _packed(path: Path) -> dict[str, bytes]:
    with tarfile.open(path) as archive:
        return {
            name: file.read()
            for member in archive
            if (name := PurePosixPath(member.name).name) in _NAMES
            and (file := archive.extractfile(member))
        }
