"""A write and then a query on a raw socket, which Nagle's algorithm stalls."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from socketserver import StreamRequestHandler, TCPServer

from harness import Peer, Row, Stopwatch, Turn

TRIPS = 100


class Answering(StreamRequestHandler):
    """Its acknowledgements are delayed, as an instrument's are."""

    def handle(self) -> None:
        for line in self.rfile:
            if b"?" in line:
                self.wfile.write(b"5\n")


@contextmanager
def server(folder: Path) -> Iterator[None]:
    with TCPServer(("127.0.0.1", 0), Answering) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        (folder / "address").write_text("TCPIP::{}::{}::SOCKET".format(*listening.server_address))
        yield
        listening.shutdown()


def converse(resource) -> Turn:
    resource.read_termination = resource.write_termination = "\n"
    with closing(resource), Stopwatch() as watch:
        for _ in range(TRIPS):
            resource.write("SET")
            assert resource.query("WHAT?") == "5"
    return Turn(watch.seconds, f"{TRIPS} replies")


def ours(folder: Path) -> Turn:
    from instruments.transport.link import open_visa

    return converse(open_visa((folder / "address").read_text(), "@py"))


def pyvisa_py(folder: Path) -> Turn:
    import pyvisa

    return converse(pyvisa.ResourceManager("@py").open_resource((folder / "address").read_text()))


ROWS = {
    "round-trips": Row(
        "Queries to a server that delays its acknowledgements",
        ours,
        {"plain pyvisa-py": Peer(pyvisa_py)},
        amount=(TRIPS, "queries"),
        server=server,
    )
}
