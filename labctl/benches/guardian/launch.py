"""Starts a bench's guardian, and dismisses it when the bench has closed safely."""

import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Self, cast

from instruments.core.errors import LabctlError
from instruments.transport.forks import kept_from_forks
from labctl.benches.bench_file import BenchSpec
from labctl.benches.driver_spec import DRIVERS
from labctl.benches.guardian.orders import ARM, DISMISS, READY, WORD, Orders
from labctl.benches.locks import guard_lock, is_served

_STARTING_TIME, _ENDING_TIME = 60.0, 5.0  # seconds, at most

# A go-between starts the guardian and ends. That takes the guardian out of the program's process
# tree, all of which an IDE's stop button or `taskkill /T` would kill.
_GO_BETWEEN = "import subprocess, sys; subprocess.Popen(sys.argv[1:], stdin=0, stdout=1, stderr=1)"
_GUARDIAN = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from labctl.benches.guardian.watch import main; main()"
)


class Guardian:
    """Once armed, it acts unless its `with` block ends with no error."""

    def __init__(self, spec: BenchSpec) -> None:
        paths = [str(Path(folder).absolute()) for folder in sys.path]
        greeting = pickle.dumps(paths) + pickle.dumps(_orders(spec))
        python = [sys.executable, "-P"]  # -P: nothing is imported from the working folder
        try:
            self._go_between = _start_apart(
                [*python, "-S", "-c", _GO_BETWEEN, *python, "-c", _GUARDIAN]
            )
        except OSError as error:
            raise _not_started(f"{sys.executable}: {error.strerror}") from error
        self._pipe = kept_from_forks(cast(Any, self._go_between.stdin))
        self._ready = self._armed = False
        self._last_words = "it gave no answer"
        self._answered = threading.Event()
        self._listener = threading.Thread(target=self._listen, args=[greeting], daemon=True)
        self._listener.start()

    def arm(self) -> None:
        """Return once the guardian holds its locks and is watching this program."""
        self._answered.wait(_STARTING_TIME)
        if not (self._ready and self._tell(ARM)):
            raise _not_started(self._last_words)
        self._armed = True

    def leave_word(self, address: str, word: bytes) -> None:
        if self._armed:
            self._tell(WORD + pickle.dumps((address, word)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        dismissed = self._armed and kind is None and self._tell(DISMISS)
        self._pipe.close()
        if dismissed or not self._armed:
            self._listener.join(_ENDING_TIME)

    def _tell(self, message: bytes) -> bool:
        with suppress(OSError, ValueError):  # the guardian is gone, or this is a forked child
            while message:
                message = message[self._pipe.write(message) :]
            return True
        return False

    def _listen(self, greeting: bytes) -> None:
        """Returns when the guardian has ended."""
        self._tell(greeting)
        with cast(IO[bytes], self._go_between.stdout) as lines:
            self._go_between.wait()
            for line in filter(None, map(bytes.strip, lines)):
                if line.endswith(READY):
                    self._ready = True
                    self._answered.set()
                else:
                    self._last_words = line.decode(errors="replace")
        self._answered.set()


def _orders(spec: BenchSpec) -> Orders:
    instruments = [each for each in spec.instruments() if each.name in spec.file.addresses()]
    addresses = [each.spec.address for each in instruments]
    plugged_in = any(type(each.spec) not in DRIVERS.built_in.values() for each in instruments)
    return Orders(
        {address: guard_lock(address) for address in addresses},
        (_packed if plugged_in else pickle.dumps)((spec.file, instruments)),
        plugged_in,
        spec.file.simulated or all(map(is_served, addresses)),
    )


def _packed(bench: object) -> bytes:
    """A driver from a plug-in file or a script goes as its code, so neither is run again."""
    import cloudpickle  # type: ignore[import-untyped]

    for name, module in sys.modules.copy().items():
        if name.startswith("labctl_plugin_"):
            cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(bench))
    except Exception as error:
        raise _not_started(
            f"a driver cannot be copied to it ({error}). Let the driver make such "
            "things when it connects, or keep it in a module that Python can import"
        ) from error


def _start_apart(command: list[str]) -> subprocess.Popen[bytes]:
    """Out of reach of Ctrl-C, a closing terminal and a kill of the program's group or job."""
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "bufsize": 0,
    }
    if sys.platform == "win32":
        own_console = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        with suppress(PermissionError):  # a job may forbid leaving it
            flags = own_console | subprocess.CREATE_BREAKAWAY_FROM_JOB
            return subprocess.Popen(command, creationflags=flags, **pipes)
        return subprocess.Popen(command, creationflags=own_console, **pipes)
    return subprocess.Popen(command, start_new_session=True, **pipes)


def _not_started(cause: str) -> LabctlError:
    return LabctlError(
        "The bench was not opened, because the guardian that turns its outputs off after a crash "
        f"could not start: {cause.rstrip('.')}."
    )
