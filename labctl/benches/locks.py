"""The locks that labctl's processes hold for each address. The system frees them at any death.

| Lock | Held by |
| --- | --- |
| `lock` | The program that uses the instrument |
| `guarded` | That program's guardian, from before any output is on until all are confirmed off |
| `wanted` | A later program, while it waits for that guardian |
| `served` | `labctl serve`, while the address leads to one of its emulators |
"""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from instruments.core.errors import Refused

_MOMENT = 10.0  # seconds, ample for a process that only looks at a lock
_GUARDIAN_WAIT = 60.0  # a guardian gives way between tries, each of which may be several time-outs


@contextmanager
def claimed(addresses: Sequence[str]) -> Iterator[None]:
    """Hold instruments for this program, once any earlier program's guardian has let go."""
    with ExitStack() as held:
        for address in addresses:
            refusal = "is in use by another labctl program. Let that one finish, or stop it."
            held.enter_context(_holding(_path(address, "lock"), 0, address, refusal))
        guarded = [address for address in addresses if _is_held(address, "guarded")]
        with ExitStack() as asking:
            for address in guarded:
                asking.enter_context(_holding(_path(address, "wanted"), _MOMENT, address))
            for address in guarded:
                refusal = (
                    "is still being turned off after an earlier program, and does not answer. "
                    "ITS OUTPUTS MAY STILL BE ON. Check its panel and its cable, then try again."
                )
                with _holding(_path(address, "guarded"), _GUARDIAN_WAIT, address, refusal):
                    pass
        yield


def guard_lock(address: str) -> Path:
    return _path(address, "guarded")


def guarding(path: Path, address: str) -> ExitStack:
    """Hold the `guard_lock` of an address. It takes the path, which needs pyvisa to work out."""
    return _holding(path, _MOMENT, address)


def is_wanted(address: str) -> bool:
    return _is_held(address, "wanted")


@contextmanager
def serving(address: str) -> Iterator[None]:
    """Vouch that an emulator is behind this address."""
    path = _path(address, "served")
    with _holding(path, _MOMENT, address):
        yield
    with suppress(OSError):  # each server has new ports, so the files would pile up
        path.unlink()


def is_served(address: str) -> bool:
    """Sends nothing to the address. Loopback is no proof: a real 4200 listens on its own."""
    return _is_held(address, "served")


def digest_of(address: str) -> str:
    """The same for every spelling of one address."""
    from pyvisa import rname  # slow to import, and a guardian starts without it

    with suppress(ValueError):  # an alias that the VISA library knows
        address = rname.to_canonical_name(address)
    return hashlib.sha256(address.upper().encode()).hexdigest()[:16]


def _path(address: str, kind: str) -> Path:
    return _everyones_folder() / f"labctl-{digest_of(address)}.{kind}"


def _everyones_folder() -> Path:
    """Not the temporary folder, which on Windows and macOS is each user's own."""
    return Path(os.environ["PUBLIC"] if sys.platform == "win32" else "/tmp")


def _is_held(address: str, kind: str) -> bool:
    path = _path(address, kind)
    if not path.exists():
        return False
    # To look at a lock is to take it, so two who looked at once would each see a holder.
    with _holding(_everyones_folder() / "labctl-looking.lock", _MOMENT, address):
        try:
            _acquire(path, 0, address).close()
        except Timeout:
            return True
    return False


def _holding(
    path: Path, patience: float, address: str, refusal: str = "is locked. Try again."
) -> ExitStack:
    try:
        return _acquire(path, patience, address)
    except Timeout:
        raise Refused(f"{address} {refusal}") from None


def _acquire(path: Path, patience: float, address: str) -> ExitStack:
    held = ExitStack()
    try:
        held.enter_context(FileLock(path, timeout=patience, mode=0o666, thread_local=False))
    except Timeout:
        raise
    except OSError as error:
        raise Refused(
            f"{address} cannot be claimed, as {path} cannot be opened: {error.strerror}. If no "
            "other labctl program is running, remove that file or free some space."
        ) from None
    return held
