"""Names for new files and folders."""

import re
from collections.abc import Iterable
from pathlib import Path


def stem_of(words: Iterable[str], longest: int) -> str:
    """Users' text as part of a file name: each word cut to `longest`, and empty ones left out."""
    return "_".join(re.sub(r"[^\w-]+", "-", word)[:longest] for word in words if word)


def unused(path: Path) -> Path:
    """`path`, with a number added if it is taken."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")
    return candidate
