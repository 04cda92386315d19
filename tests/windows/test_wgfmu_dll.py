"""The WGFMU's binding against a real DLL, which passes each call on to the emulator."""

import ctypes
import json
import os

import numpy as np
import pytest

import labctl
from instruments.b1500.wgfmu.binding import SessionWithLibrary, WgfmuBinding
from labctl.benches import connect

DLL = os.environ.get("LABCTL_TEST_WGFMU_DLL", "")
pytestmark = pytest.mark.skipif(not DLL, reason=".ci/wine/run builds the DLL")
Host = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)


def words(value):
    return " ".join(map(str, [len(value), *value])) if isinstance(value, list) else str(value)


class StandIn:
    """Has `answer(name, inputs)` stand behind the DLL, and lists the calls that came through."""

    def __init__(self, answer):
        self.calls, self._answer, self._host = [], answer, Host(self._hear)
        ctypes.WinDLL(DLL).standIn_setHost(self._host)

    def _hear(self, name, inputs):
        self.calls.append((name.decode().removeprefix("WGFMU_"), json.loads(b"[%s]" % inputs)))
        reply = " ".join(map(words, self._answer(*self.calls[-1])))
        self._reply = ctypes.create_string_buffer(reply.encode())
        return ctypes.addressof(self._reply)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("addSequences", [101, ["set", "read"], [2.0**40, 1.0], 2], [0]),
        ("setRangeEvent", ["read", "range", 1e-8, 6003], [0]),
        ("getMeasureValues", [102, 7, 500], [0, [1e-8, 2e-8], [-1e-6, 0.1]]),
        ("getError", [40], [0, "-9: Channel 7 does not exist"]),
        ("connect", [7], [-9]),
    ],
)
def test_values_cross_unchanged(name, inputs, outputs):
    stand_in = StandIn(lambda *call: outputs)
    assert WgfmuBinding(DLL).call(name, inputs) == outputs
    assert stand_in.calls == [(name, inputs)]


def test_pund_through_the_dll_is_the_same_as_without(rigged, monkeypatch):
    name, in_process = "sim:b1500-wgfmu:fe-diode-pad", connect.in_process_opener
    direct, stand_ins = labctl.run("pund", name, seed=1), []

    def through_the_dll(rig):
        stand_ins.append(StandIn(rig.emulators["b1500"].call))
        opener = in_process(rig)
        return lambda *where: SessionWithLibrary(opener(*where), DLL)

    monkeypatch.setattr(connect, "in_process_opener", through_the_dll)
    bench, rig = rigged(name)
    with bench:
        run = labctl.run("pund", bench)
    assert {"addVectors", "execute", "getMeasureValues"} <= dict(stand_ins[0].calls).keys()
    for stream, columns in direct.streams.items():
        for column, values in columns.items():
            np.testing.assert_array_equal(run.streams[stream][column], values)
    assert not rig.emulators["b1500"].outputs_on
