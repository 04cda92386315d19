"""A data set as image files: `train/CLASS/...` and `test/CLASS/...`."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from instruments.core.errors import Refused

_TEST_NAMES = "test", "val", "valid", "validation"  # the first that is there
_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_MOST_PIXELS = 2**29  # in colour, that is 6 GB of inputs


def holds_image_folders(folder: Path) -> bool:
    return "train" in _by_lower_name(folder)


def read_image_folders(folder: Path) -> dict[str, NDArray[Any]]:
    """Classes are numbered in the order of their names. One colour image makes all of them RGB."""
    inside = _by_lower_name(folder)
    if (test := next((inside[name] for name in _TEST_NAMES if name in inside), None)) is None:
        raise Refused(f"{folder} has a train folder and no test folder. Set some images aside.")
    classes = [each.name for each in _subfolders(inside["train"])]
    files = {"train": _labelled(inside["train"], classes), "test": _labelled(test, classes)}
    paths = [*files["train"], *files["test"]]
    height, width = size = _pixels(paths[0]).shape[:2]
    if len(paths) * height * width > _MOST_PIXELS:
        raise Refused(
            f"{folder} holds {len(paths):,} images of {width} × {height} pixels, and at most "
            f"{_MOST_PIXELS:,} pixels are loaded. Shrink them."
        )
    images = []
    for path in paths:
        images.append(image := _pixels(path))
        if image.shape[:2] != size:
            raise Refused(
                f"{path} is {image.shape[1]} × {image.shape[0]} pixels, and {paths[0]} is "
                f"{width} × {height}. Give all images one size."
            )
    if any(image.ndim == 3 for image in images):
        images = [np.broadcast_to(np.atleast_3d(image), (*size, 3)) for image in images]
    inputs = dict(zip(files, np.split(np.array(images), [len(files["train"])]), strict=True))
    labels = {f"y_{part}": np.array(list(each.values())) for part, each in files.items()}
    return {f"x_{part}": each for part, each in inputs.items()} | labels


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith((".", "__")))


def _by_lower_name(folder: Path) -> dict[str, Path]:
    return {each.name.lower(): each for each in _subfolders(folder)}


def _labelled(part: Path, classes: list[str]) -> dict[Path, int]:
    """In a fixed shuffle, so that the first or last few images hold every class."""
    labels = {}
    for folder in _subfolders(part):
        if folder.name not in classes:
            raise Refused(f"{folder} is a class that the train folder lacks. Use the same names.")
        for path in sorted(folder.rglob("*"), key=Path.as_posix):
            hidden = any(name.startswith(".") for name in path.relative_to(folder).parts)
            if path.suffix.lower() in _SUFFIXES and not hidden:
                labels[path] = classes.index(folder.name)
    if not labels:
        raise Refused(f"{part} has no images. It needs a folder of them for each class.")
    pairs = list(labels.items())
    return dict(pairs[n] for n in np.random.default_rng(0).permutation(len(pairs)))


def _pixels(path: Path) -> NDArray[np.uint8]:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith(("I", "F")):
                raise Refused(f"{path} has more than 8 bits a pixel. Scale it into an NPZ file.")
            return np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise Refused(f"{path} cannot be read as an image: {error}. Remove it.") from None
