"""Write-then-query round trips a second on a served raw socket, with and without Nagle's stall."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pyvisa

from instruments.link import open_visa

BENCH = """
analyser = { model = "b1500", address = "GPIB0::17::INSTR" }
thermal = { model = "temptronic", address = "TCPIP::127.0.0.1::1::SOCKET", range = [0, 99] }
terminals = { top = { smu = 1 }, bottom = "ground" }
device.limits.top = { voltage = [-1, 1], current = "1 mA" }
simulation.device = "resistor"
"""

# An instrument's own network stack delays its acknowledgements, as this one does.
ORDINARY_SERVER = """
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
while True:
    connection, _ = server.accept()
    for line in connection.makefile("rb"):
        if b"?" in line:
            connection.sendall(b"5\\n")
"""


def rate(resource, seconds=2.0):
    with closing(resource):
        resource.read_termination = resource.write_termination = "\n"
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            resource.write("%RM")
            assert resource.query("WHAT?") == "5"
            count += 1
    return count / elapsed


def compare(title, words, address_from):
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = address_from(server.stdout.readline())
            plain = rate(pyvisa.ResourceManager("@py").open_resource(address))
            ours = rate(open_visa(address, "@py"))
        finally:
            server.terminate()
    print(f"{title}: plain pyvisa-py {plain:,.0f} a second, open_visa {ours:,.0f} a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        bench, served = Path(folder, "bench.toml"), Path(folder, "served.toml")
        bench.write_text(BENCH)
        compare(
            f"labctl serve ({'with' if hasattr(socket, 'TCP_QUICKACK') else 'no'} QUICKACK)",
            ["-m", "labctl", "serve", "--bench", bench, "--write-bench", served],
            lambda line: json.loads(line)["thermal"],
        )
    compare(
        "a server that delays its acknowledgements",
        ["-c", ORDINARY_SERVER],
        lambda port: f"TCPIP::127.0.0.1::{int(port)}::SOCKET",
    )
