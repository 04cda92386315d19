"""Fetching and parsing one sampling measurement of a B1500A, through pyvisa-py on loopback.

The emulator answers the set-up. The readings are made beforehand and played back, so making them
is not timed. Each driver gets the same readings in the format that it asks for: QCoDeS 16 bytes
each, and labctl 38, with the sample's index and a status that hides no flag.
"""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from harness import Peer, Row, Stopwatch, Turn

READINGS, INTERVAL, VOLTAGE, COMPLIANCE = 100_000, 1e-4, 0.2, 1e-4
BENCH = Path(__file__).resolve().parents[2] / "examples/benches/served-for-qcodes.toml"


def currents() -> np.ndarray:
    return np.random.default_rng(1).normal(2e-5, 1e-7, READINGS).round(10)


@contextmanager
def server(folder: Path) -> Iterator[None]:
    from labctl import Reply
    from labctl.benches.serving import serve

    elements = {
        b"1": [f"NAI{current:+.5E}" for current in currents()],
        b"21": [f"000AX{n:+.6E},000AI{current:+.6E}" for n, current in enumerate(currents(), 1)],
    }
    tapes = {form: ",".join(each).encode() + b"\r\n" for form, each in elements.items()}
    with serve(BENCH) as served:
        emulator, form, tape = served.rig.emulators["b1500"], b"1", BytesIO()
        emulated_write, emulated_read = emulator.write, emulator.read

        def write(message: bytes) -> None:
            nonlocal form, tape
            if chosen := re.match(rb"FMT (\d+)", message):
                form = chosen[1]
            if message.strip() == b"XE":
                tape = BytesIO(tapes[form])
            else:
                emulated_write(message)

        def read(count: int, timeout: float, terminator: bytes | None = None) -> Reply:
            if data := tape.read(count):
                return Reply(data, data.endswith(b"\n"))
            return emulated_read(count, timeout, terminator)

        emulator.write, emulator.read = write, read
        served.write_bench(folder / "bench.toml")
        (folder / "address").write_text(served.addresses["b1500"])
        yield


def checked(watch: Stopwatch, parsed: np.ndarray) -> Turn:
    np.testing.assert_allclose(parsed, currents(), rtol=1e-12)
    return Turn(watch.seconds, f"{len(parsed):,} currents as sent")


def ours(folder: Path) -> Turn:
    import labctl

    request = labctl.Sampling("top", VOLTAGE, COMPLIANCE, INTERVAL, READINGS)
    with labctl.open_bench(folder / "bench.toml") as bench, Stopwatch() as watch:
        parsed = np.concatenate([block.current["top"] for block in bench.smu.sample(request)])
    return checked(watch, parsed)


def qcodes(folder: Path) -> Turn:
    from qcodes.instrument_drivers.Keysight.keysightb1500 import KeysightB1500, constants

    with closing(KeysightB1500("b1500", (folder / "address").read_text(), visalib="@py")) as b1500:
        b1500.enable_channels([1, 2])
        with Stopwatch() as watch:
            b1500.smu1.timing_parameters(0, INTERVAL, READINGS)
            b1500.smu1.measurement_mode(constants.MM.Mode.SAMPLING)
            b1500.smu1.source_config(constants.VOutputRange.AUTO, compliance=COMPLIANCE)
            b1500.smu1.voltage(VOLTAGE)
            parsed = b1500.smu1.sampling_measurement_trace()
    return checked(watch, parsed)


ROWS = {
    "fetching": Row(
        "Fetching and parsing 100,000 B1500A readings",
        ours,
        {"QCoDeS": Peer(qcodes, 2)},
        amount=(READINGS, "readings"),
        server=server,
    )
}
