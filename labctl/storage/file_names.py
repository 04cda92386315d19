"""Names for new files and folders, and the order of names."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

RUNS_FOLDER = Path("runs")
RUN_SUFFIXES = (".h5", ".hdf5")


def stem_of(words: Iterable[str], longest: int) -> str:
    """Users' text as part of a file name: each word cut to `longest`, and empty ones left out."""
    return "_".join(re.sub(r"[^\w-]+", "-", word)[:longest] for word in words if word)


def in_number_order(name: str | Path) -> str:
    """A key that sorts names as people number them: 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def numbered(path: Path) -> Iterator[Path]:
    """`path`, and then the same with -2, -3 and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))


def unused(path: Path, *also: str) -> Path:
    """`path`, with a number added if it is taken with its own ending or one of `also`."""

    def is_taken(candidate: Path) -> bool:
        # Unlike `exists`, `lexists` leaves any error to the write.
        return any(map(os.path.lexists, (candidate, *map(candidate.with_suffix, also))))

    return next(itertools.filterfalse(is_taken, numbered(path)))
