"""Names for new files and folders."""

from pathlib import Path


def unused(path: Path) -> Path:
    """`path`, with a number added if it is taken."""
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")
    return candidate
