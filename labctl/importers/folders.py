"""The files that a folder holds."""

from collections.abc import Collection
from pathlib import Path

from labctl.storage.file_names import in_number_order


def files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Subfolders included, hidden files not."""
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    ]
    return sorted(files, key=in_number_order)
