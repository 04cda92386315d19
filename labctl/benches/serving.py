"""Serves a bench's emulated instruments on loopback, and writes the bench file that finds them."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tomli_w

from instruments.core.errors import Refused
from labctl.benches.bench_file import BenchSpec, read_bench, simulated_counterpart
from labctl.benches.connect import checked_seed
from labctl.benches.locks import serving
from labctl.benches.rig import Rig
from simulated_backends.servers.clock_endpoint import clock_address, converse_clock
from simulated_backends.servers.listener import Listener, Peer
from simulated_backends.servers.raw_socket import converse_raw, one_at_a_time, socket_address
from simulated_backends.servers.station import ServedClock, SharedEmulator
from simulated_backends.servers.vxi11 import converse_vxi11, vxi11_address


@dataclass(frozen=True)
class Served:
    addresses: dict[str, str]  # each instrument's VISA address, by its name
    text: str  # the bench file for them
    rig: Rig
    station: ServedClock  # look into the rig only `with station.turn():`

    def write_bench(self, path: str | Path) -> Path:
        """Write the bench file. It replaces only an unedited one from an earlier server."""
        path = Path(path).expanduser()
        try:
            if path.exists() and not _is_served_bench(path):
                raise Refused(
                    f"{path} exists, and is not as `labctl serve` wrote it. "
                    "Choose another name, or remove it."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(self.text, encoding="utf-8")
        except OSError as error:
            raise Refused(f"{path} cannot be written: {error.strerror}.") from None
        return path


@contextmanager
def serve(
    bench: str | Path, *, seed: int | None = None, realtime: bool = False
) -> Iterator[Served]:
    """Serve the simulated counterpart of a bench, in threads. Nothing real is opened."""
    spec, seed = simulated_counterpart(read_bench(bench)), checked_seed(seed)
    assert spec.preset
    if not spec.file.tables():
        raise Refused(f"{bench} has no instruments to serve. Try sim:b1500:fe-diode.")
    station = ServedClock(realtime)
    with station.turn():
        rig = Rig(spec, spec.preset, station, seed)
    with ExitStack() as running:

        def listen(converse: Callable[[Peer], None], address_of: Callable[[int], str]) -> str:
            address = address_of(running.enter_context(closing(Listener(converse))).port)
            running.enter_context(serving(address))
            return address

        addresses = {}
        for name, unit, terminals in spec.instruments():
            instrument = SharedEmulator(rig.emulators[name], station)
            details = unit.serving(terminals)
            for message in details.first_messages:
                instrument.exchange(message.encode() + details.ending)
            if details.raw_socket:
                converse = partial(converse_raw, instrument, details.ending)
                addresses[name] = listen(
                    one_at_a_time(converse) if details.one_client else converse, socket_address
                )
            else:
                addresses[name] = listen(partial(converse_vxi11, instrument), vxi11_address)
        clock = None if realtime else listen(partial(converse_clock, station), clock_address)
        running.callback(station.close)
        yield Served(addresses, _bench_text(spec, addresses, clock, seed), rig, station)


def _bench_text(spec: BenchSpec, addresses: dict[str, str], clock: str | None, seed: int) -> str:
    changes = {
        "description": f"Emulators served for {spec.layout.name}, with seed {seed}",
        "simulated": True,
        "clock": clock,
        "visa_library": "@py",
        "device": spec.layout.profile,
        "simulation": None,
        "bulk_array": None,
    }
    tables = spec.file.model_copy(update=changes).model_dump(mode="json", exclude_defaults=True)
    for key, table in spec.file.tables().items():
        written = tables["instruments"] if key in spec.file.instruments else tables
        written[key]["address"] = addresses[table.name_under(key)]
    body = tomli_w.dumps(tables)
    return f"{_heading(body)}\n{body}"


def _heading(body: str) -> str:
    checksum = hashlib.sha256(body.encode()).hexdigest()[:16]
    return f"# Written by labctl serve, and good while that runs. Checksum {checksum}"


def _is_served_bench(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        heading, _, body = file.read(1_000_000).partition("\n")
    return heading == _heading(body)
