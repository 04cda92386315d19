"""The ctypes binding, against C function pointers whose prototypes are written out here."""

import ctypes
from ctypes import POINTER, c_char, c_char_p, c_double, c_int, c_void_p
from dataclasses import replace
from types import SimpleNamespace

import pytest

import labctl
from instruments.b1500.wgfmu import binding
from instruments.b1500.wgfmu.binding import LibraryUnavailable, SessionWithLibrary, WgfmuBinding
from instruments.core.clock import VirtualClock
from instruments.core.roles import Cost, Roles
from labctl.benches.bench_file import read_bench
from labctl.benches.connect import connect
from labctl.benches.rig import Rig
from simulated_backends.emulators.base import InProcessSession

INT, DOUBLE = POINTER(c_int), POINTER(c_double)


@pytest.fixture
def calls(monkeypatch):
    """Stands in for the library, and lists what reached it."""
    seen = []

    def add_sequences(channel, names, counts, size):
        seen.append((channel, names[:size], counts[:size]))
        return 0

    def get_values(channel, offset, size, times, values):
        seen.append((channel, offset, size[0]))
        size[0] = 2
        times[0], times[1], values[0], values[1] = 1e-8, 2e-8, -1.5, 2.5
        return 0 if channel == 101 else -9

    def get_error(text, size):
        ctypes.memmove(text, b"x" * size[0] + b"\0", size[0] + 1)
        return 0

    functions = dict.fromkeys(binding.SIGNATURES, (lambda: seen.append("other") or 0,)) | {
        "setTimeout": (lambda seconds: seen.append(seconds) or 0, c_double),
        "addSequences": (add_sequences, c_int, POINTER(c_char_p), DOUBLE, c_int),
        "getMeasureValues": (get_values, c_int, c_int, INT, DOUBLE, DOUBLE),
        "getError": (get_error, POINTER(c_char), INT),
    }
    kept = {name: ctypes.CFUNCTYPE(c_int, *kinds)(act) for name, (act, *kinds) in functions.items()}

    def load(path):
        addresses = {name: ctypes.cast(each, c_void_p).value for name, each in kept.items()}
        bare = ctypes.CFUNCTYPE(c_int)  # as a library's functions are, before argtypes
        return SimpleNamespace(**{f"WGFMU_{name}": bare(at) for name, at in addresses.items()})

    monkeypatch.setattr(binding, "_load", load)
    return seen


def test_values_cross_in_their_c_types(calls):
    library = WgfmuBinding("wgfmu.dll")
    assert library.call("setTimeout", [10]) == [0]
    assert library.call("addSequences", [102, ["a", "b"], [2**40, 1], 2]) == [0]
    assert library.call("getMeasureValues", [101, 7, 5]) == [0, [1e-8, 2e-8], [-1.5, 2.5]]
    assert library.call("getMeasureValues", [7, 0, 5]) == [-9]
    assert library.call("getError", [3]) == [0, "xxx"]
    assert calls == [10.0, (102, [b"a", b"b"], [2.0**40, 1.0]), (101, 7, 5), (7, 0, 5)]


def test_only_calls_go_to_the_library_and_only_one_instrument_has_it(calls):
    sent = []
    bus = SimpleNamespace(write_raw=sent.append, read_raw=lambda: b"1\r\n", close=lambda: None)
    first, second = (SessionWithLibrary(bus, "wgfmu.dll") for _ in range(2))
    first.write_raw(b"WGFMU_setTimeout [2]\r\n")
    assert first.read_raw() == b"WGFMU_setTimeout [0]\n"
    first.write_raw(b"*OPC?\r\n")
    assert (first.read_raw(), sent) == (b"1\r\n", [b"*OPC?\r\n"])
    with pytest.raises(LibraryUnavailable, match="serves one B1500A"):
        second.write_raw(b"WGFMU_closeSession []\r\n")
    first.close()
    second.write_raw(b"WGFMU_setTimeout [3]\r\n")
    second.close()
    assert calls == [2.0, "other", 3.0, "other"]  # each closed the library's session


def test_without_the_library_the_smus_still_go_off_and_the_remedy_is_named():
    spec = read_bench("sim:b1500-wgfmu:resistor")
    spec = replace(spec, file=spec.file.model_copy(update={"scope": None, "thermal": None}))
    rig = Rig(spec, spec.preset, VirtualClock(), 1)
    (emulator,) = rig.emulators.values()
    emulator.write(b"CN 3;DV 3,0,1,1e-3\n")
    session = SessionWithLibrary(InProcessSession(emulator), "no-such-wgfmu.dll")
    with pytest.raises(labctl.Refused, match=r"no-such-wgfmu\.dll.*Install Keysight's B1530A"):
        connect(spec, lambda name, address: session, Roles(), rig.clock, Cost(), 1)
    assert not emulator.outputs_on
