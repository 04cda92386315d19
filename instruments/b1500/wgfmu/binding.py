"""Keysight's WGFMU library, called through ctypes as if it were part of the B1500A's bus.

The module has no documented commands, only this library. So a call travels on the instrument's
link as one line, `WGFMU_name [inputs]`, and its reply is `WGFMU_name [code, outputs]`, both in
JSON. Transcripts, replay, injected faults and served emulators then need to know nothing of it.
"""

import ctypes
import json
import sys
import threading
from typing import Any

from instruments.transport.link import BusSession

PREFIX = "WGFMU_"

# Every function returns an int. `&` marks what it gives back. `size` points to an int, which goes
# in as the room in the `[]` buffers and comes back as the count.
SIGNATURES = {
    "openSession": "text",
    "closeSession": "",
    "initialize": "",
    "clear": "",
    "setTimeout": "double",
    "getChannelIdSize": "&int",
    "getChannelIds": "&int[] size",
    "getErrorSize": "&int",
    "getError": "&char[] size",
    "setOperationMode": "int int",
    "getOperationMode": "int &int",
    "setForceVoltageRange": "int int",
    "setMeasureMode": "int int",
    "setMeasureVoltageRange": "int int",
    "setMeasureCurrentRange": "int int",
    "createPattern": "text double",
    "addVectors": "text double[] double[] int",
    "setMeasureEvent": "text text double int double double int",
    "setRangeEvent": "text text double int",
    "addSequences": "int text[] double[] int",
    "connect": "int",
    "update": "",
    "execute": "",
    "abort": "",
    "getStatus": "&int &double &double",
    "getMeasureValueSize": "int &int &int",
    "getMeasureValues": "int int size &double[] &double[]",
}
_C_TYPES: dict[str, Any] = {
    "int": ctypes.c_int,
    "size": ctypes.c_int,
    "double": ctypes.c_double,
    "char": ctypes.c_char,
    "text": ctypes.c_char_p,
}
_IN_USE = threading.Lock()  # the library has one session for the whole process


class LibraryUnavailable(OSError):
    """The library could not be loaded, so nothing was called."""


class WgfmuBinding:
    """The library's functions, taking and giving plain Python values."""

    def __init__(self, path: str) -> None:
        try:
            library = _load(path)
            self._functions = {name: getattr(library, PREFIX + name) for name in SIGNATURES}
        except (OSError, AttributeError) as error:
            raise LibraryUnavailable(
                f"The WGFMU's library '{path}' cannot be used ({error}). Install Keysight's "
                "B1530A Instrument Library, which runs only on Windows and must have the bitness "
                "of Python, or give its path as wgfmu.library in the bench file."
            ) from error
        for name, function in self._functions.items():
            function.argtypes = [_parameter_type(kind) for kind in SIGNATURES[name].split()]
            function.restype = ctypes.c_int

    def call(self, name: str, inputs: list[Any]) -> list[Any]:
        """Gives the return code, and then the outputs if the call succeeded."""
        kinds = SIGNATURES[name].split()
        taken = [n for n, kind in enumerate(kinds) if not kind.startswith("&")]
        given = dict(zip(taken, inputs, strict=True))
        sized = kinds.index("size") if "size" in kinds else -1
        room = given.get(sized, 0)
        arguments = [_argument(kind, given.get(n), room) for n, kind in enumerate(kinds)]
        if code := self._functions[name](*arguments):
            return [code]
        count = min(arguments[sized].value, room) if room else 0
        pairs = zip(kinds, arguments, strict=True)
        return [0, *(_output(kind, each, count) for kind, each in pairs if kind.startswith("&"))]


def _load(path: str) -> Any:
    if sys.platform == "win32":
        return ctypes.WinDLL(path)
    return ctypes.CDLL(path)


def _parameter_type(kind: str) -> Any:
    plain = _C_TYPES[kind.strip("&[]")]
    return plain if kind in ("int", "double", "text") else ctypes.POINTER(plain)


def _argument(kind: str, value: Any, room: int) -> Any:
    plain = _C_TYPES[kind.strip("&[]")]
    if kind.startswith("&"):
        # Nothing says whether the size of a text counts its final NUL.
        return (plain * (room + 1))() if kind.endswith("[]") else plain()
    items = value if kind.endswith("[]") else [value]
    items = [item.encode("ascii") if isinstance(item, str) else item for item in items]
    return (plain * len(items))(*items) if kind.endswith("[]") else plain(*items)


def _output(kind: str, argument: Any, count: int) -> Any:
    if kind == "&char[]":
        return argument.value.decode("latin-1")
    return argument[:count] if kind.endswith("[]") else argument.value


class SessionWithLibrary:
    """A B1500A's session, on which the lines that are calls go to the library instead.

    The library is loaded at the first call, so that the SMUs can be turned off without it.
    """

    def __init__(self, bus: BusSession, path: str) -> None:
        self._bus = bus
        self._path = path
        self._binding: WgfmuBinding | None = None
        self._reply = b""

    @property
    def timeout(self) -> float:
        return self._bus.timeout

    @timeout.setter
    def timeout(self, milliseconds: float) -> None:
        self._bus.timeout = milliseconds

    @property
    def read_termination(self) -> str | None:
        return self._bus.read_termination

    @read_termination.setter
    def read_termination(self, terminator: str | None) -> None:
        self._bus.read_termination = terminator

    def write_raw(self, message: bytes) -> int:
        self._reply = b""
        if not message.startswith(PREFIX.encode()):
            return self._bus.write_raw(message)
        function, _, inputs = message.decode("ascii").partition(" ")
        outputs = self._bound().call(function.removeprefix(PREFIX), json.loads(inputs))
        self._reply = f"{function} {json.dumps(outputs)}\n".encode("ascii")
        return len(message)

    def read_raw(self) -> bytes:
        reply, self._reply = self._reply, b""
        return reply or self._bus.read_raw()

    def read_bytes(self, count: int, *, break_on_termchar: bool = False) -> bytes:
        return self._bus.read_bytes(count, break_on_termchar=break_on_termchar)

    def read_stb(self) -> int:
        return self._bus.read_stb()

    def clear(self) -> None:
        self._bus.clear()

    def close(self) -> None:
        binding, self._binding = self._binding, None
        try:
            if binding:
                binding.call("closeSession", [])
        finally:
            if binding:
                _IN_USE.release()
            self._bus.close()

    def _bound(self) -> WgfmuBinding:
        if self._binding is None:
            binding = WgfmuBinding(self._path)
            if not _IN_USE.acquire(blocking=False):
                raise LibraryUnavailable(
                    "The WGFMU's library serves one B1500A in a program, and another has it now. "
                    "Close that bench, or open this one from a program of its own."
                )
            self._binding = binding
        return self._binding
