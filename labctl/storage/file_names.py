"""Names for new files and folders."""

import os
import re
from collections.abc import Iterable
from pathlib import Path


def stem_of(words: Iterable[str], longest: int) -> str:
    """Users' text as part of a file name: each word cut to `longest`, and empty ones left out."""
    return "_".join(re.sub(r"[^\w-]+", "-", word)[:longest] for word in words if word)


def unused(path: Path) -> Path:
    """`path`, with a number added if it is taken."""
    candidate, number = path, 1
    while os.path.lexists(candidate):  # unlike `exists`, it leaves any error to the write
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")
    return candidate
