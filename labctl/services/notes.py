"""Notes that are added to a run after it has ended."""

from pathlib import Path

from labctl.storage.reader import load


def add_note(path: Path, note: str) -> None:
    """After any notes that the run has."""
    from labctl.catalogue import label  # slow to import, and the window needs only this name

    earlier = load(path, streams=False).notes
    label(path, notes="\n".join(filter(None, (earlier, note))))
