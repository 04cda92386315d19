"""The files that a folder holds."""

import re
from collections.abc import Collection
from pathlib import Path


def files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Subfolders included, hidden files not. In the order that people number them: 2 before 10."""
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    ]
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda m: m[0].zfill(20), str(path)))
