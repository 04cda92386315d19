"""Word that a guardian leaves in the user's home folder, while an instrument is not known safe."""

import time
from contextlib import suppress
from pathlib import Path

from labctl.benches.locks import digest_of


def write_note(
    name: str, address: str, simulated: bool, since: time.struct_time, cause: str
) -> None:
    text = (
        f"OUTPUTS MAY STILL BE ON. On {time.strftime('%Y-%m-%d at %H:%M:%S', since)} a labctl "
        f"program left the {'SIMULATED ' * simulated}{name} instrument at {address} without "
        "making it safe, and its guardian could not either. Check the instrument before you "
        f"touch the probes. {cause}\n"
    )
    with suppress(OSError):  # a full disk must not keep the outputs on
        _path(address).write_text(text, encoding="utf-8")


def read_note(address: str) -> str:
    with suppress(OSError):
        return _path(address).read_text(encoding="utf-8", errors="replace").strip()
    return ""


def remove_note(address: str) -> None:
    with suppress(OSError):
        _path(address).unlink()


def _path(address: str) -> Path:
    return Path.home() / f"labctl-OUTPUTS-MAY-BE-ON-{digest_of(address)}.txt"
