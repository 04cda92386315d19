"""VXI-11, raw sockets and the clock, as clients see them."""

import re
import socket
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from pyvisa import VisaIOError
from pyvisa_py.protocols import vxi11
from pyvisa_py.tcpip import Vxi11CoreClient

from instruments.core.errors import InstrumentError, Refused
from instruments.core.roles import Cost
from instruments.transport.link import Link, open_visa
from instruments.transport.remote_clock import RemoteClock
from simulated_backends.servers.listener import Listener

BENCH = """
[analyser]
model = "b1500"
address = "GPIB0::17::INSTR"

[thermal]
model = "temptronic"
address = "TCPIP::127.0.0.1::1::SOCKET"
range = [-60, 150]

[terminals]
top = { smu = 1 }
bottom = "ground"

[device.limits]
top = { voltage = ["-2 V", "2 V"], current = "1 mA" }

[simulation]
device = "resistor"
"""
SLOW_SWEEP = "CN 1;MM 2,1;WT 0,60;WV 1,1,0,1,2,11,1e-3;XE"


@pytest.fixture
def bench():
    Path("lab.toml").write_text(BENCH)
    return "lab.toml"


@pytest.fixture
def served(serving, bench):
    return serving(bench)


def endpoint(address):
    return "127.0.0.1", int(re.search(r"127\.0\.0\.1\W+(\d+)", address)[1])


def clock_of(served):
    return tomllib.loads(served.text)["clock"]


def core_client(served, cleanup):
    client = cleanup.enter_context(closing(Vxi11CoreClient(*endpoint(served.addresses["b1500"]))))
    return client, client.create_link(1, False, 0, "inst0")[1]


def test_reads_end_at_a_count_a_character_or_the_end(served, cleanup):
    client, link = core_client(served, cleanup)
    client.device_write(link, 1000, 0, 0, b"ERR")
    client.device_write(link, 1000, 0, vxi11.OP_FLAG_END, b"X?\n")

    def read(count, flags=0):
        return client.device_read(link, count, 1000, 0, flags, ord(","))

    assert read(1) == (0, vxi11.RX_REQCNT, b"+")
    assert read(99, vxi11.OP_FLAG_TERMCHAR_SET) == (0, vxi11.RX_CHR, b"0,")
    assert read(99) == (0, vxi11.RX_END, b'"No Error."\r\n')
    assert read(99) == (vxi11.ErrorCodes.io_timeout, 0, b"")


def test_links_are_separate(served, cleanup):
    client, first = core_client(served, cleanup)
    second = client.create_link(1, False, 0, "inst0")[1]
    assert client.destroy_link(first) == 0
    assert client.device_clear(first, 0, 0, 1000) == vxi11.ErrorCodes.invalid_link_identifier
    assert client.device_clear(second, 0, 0, 1000) == 0
    assert client.device_lock(second, 0, 0) == vxi11.ErrorCodes.operation_not_supported


def test_state_outlives_a_client_until_a_device_clear(served, visa, bias):
    first = visa(served.addresses["b1500"])
    first.write("CN 1;DV 1,0,0.5,1e-3")
    first.close()
    second = visa(served.addresses["b1500"])
    assert float(second.query("TI 1")[3:]) == pytest.approx(50e-6, rel=0.003)
    second.clear()
    assert bias(served) == 0


def test_a_serial_poll_shows_a_queued_error(served, visa):
    b1500 = visa(served.addresses["b1500"])
    assert not b1500.read_stb() & 32
    b1500.write("NONSENSE")
    assert b1500.read_stb() & 32


def test_a_blocked_read_holds_nobody_up(serving, bench, visa, bias):
    served = serving(bench, realtime=True)
    reader, other = (visa(served.addresses["b1500"], timeout=600_000) for _ in range(2))
    reader.write(SLOW_SWEEP)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(reader.read)
        assert visa(served.addresses["thermal"]).query("TEMP?") == "25"
        assert bias(served) == 1
        other.clear()
        assert bias(served) == 0
        assert not reading.done()
        other.write("*IDN?")
        assert "B1500A" in reading.result()


def test_a_client_can_give_up_a_read(serving, bench, cleanup, visa, bias):
    served = serving(bench, realtime=True)
    b1500 = visa(served.addresses["b1500"], timeout=30)
    b1500.write(SLOW_SWEEP)
    with pytest.raises(VisaIOError, match="TMO"):
        b1500.read()
    b1500.timeout = 10_000

    def leave_a_read_waiting(client, link):
        client.start_call(vxi11.DEVICE_READ)
        client.packer.pack_device_read_parms((link, 999, 600_000, 0, 0, 0))
        call = client.packer.get_buf()
        client.sock.sendall((2**31 + len(call)).to_bytes(4) + call)

    client, link = core_client(served, cleanup)
    leave_a_read_waiting(client, link)
    assert client.device_write(link, 10_000, 0, vxi11.OP_FLAG_END, b"AB\n") == (0, 3)
    leave_a_read_waiting(client, link)
    client.close()
    b1500.write("BC")
    assert "B1500A" in b1500.query("*IDN?")


def test_a_socket_takes_messages_however_they_are_cut(served):
    with socket.create_connection(endpoint(served.addresses["thermal"])) as client:
        for piece in (b"SETP 4", b"0\nSETP?\nWHAT", b"?\n"):
            client.sendall(piece)
        replies = client.makefile("rb")
        assert [replies.readline(), replies.readline()] == [b"40\n", b"5\n"]


def test_each_client_of_a_socket_gets_its_own_replies(served, visa):
    def ask_often(client, query):
        return {client.query(query) for _ in range(200)}

    clients = [visa(served.addresses["thermal"]) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(ask_often, clients, ["TEMP?", "WHAT?"])) == [{"25"}, {"5"}]


@pytest.mark.parametrize(
    "garbage",
    [np.random.default_rng(1).bytes(5000), b"\xff" * 3_000_000, b"\x80\0\0\2hi", bytes(99), b""],
    ids=["random", "huge", "short record", "zeros", "nothing"],
)
def test_garbage_hurts_nothing(served, visa, garbage, caplog):
    for address in [*served.addresses.values(), clock_of(served)]:
        with socket.create_connection(endpoint(address)) as client, suppress(OSError):
            client.sendall(garbage)
            client.shutdown(socket.SHUT_WR)
            while client.recv(4096):
                pass
    assert "B1500A" in visa(served.addresses["b1500"]).query("*IDN?")
    assert visa(served.addresses["thermal"]).query("TEMP?") == "25"
    assert served.station.now() < 600
    assert not caplog.records


def test_a_huge_message_is_turned_away(served, visa):
    b1500 = visa(served.addresses["b1500"])
    with pytest.raises(VisaIOError):
        b1500.write("CN 1;" * 300_000)
    assert b1500.query("ERRX?").startswith("+0,")


def test_time_follows_the_wall_only_while_nobody_steers(served, visa, eventually):
    def now():
        with served.station.turn():
            return served.station.now()

    with closing(RemoteClock(clock_of(served))) as clock:
        start = clock.now()
        clock.sleep(3600)
        assert clock.now() == now() == start + 3600
    eventually(lambda: now() > start + 3600.01)


def test_a_wait_comes_after_the_messages_sent_before_it(served, cleanup):
    thermal = cleanup.enter_context(closing(open_visa(served.addresses["thermal"], "@py")))
    thermal.read_termination = "\n"
    assert thermal.query("FLOW 1;WHAT?") == "5"
    clock = cleanup.enter_context(closing(RemoteClock(clock_of(served))))
    for celsius in [40, 80] * 25:
        thermal.write(f"SETP {celsius}")
        clock.sleep(600)
        assert float(thermal.query("TEMP?")) == celsius


@pytest.mark.parametrize(
    "address", ["192.0.2.1:80", "example.org:80", "0.0.0.0:80", "127.0.0.1", "127.0.0.1:0", ""]
)
def test_the_clock_is_only_sought_on_loopback(address, monkeypatch):
    monkeypatch.setattr(socket, "create_connection", lambda *_: pytest.fail("it connected"))
    with pytest.raises(Refused, match="not a loopback address"):
        RemoteClock(address)


def test_a_port_that_is_not_the_clock_is_explained():
    with (
        closing(Listener(lambda peer: peer.send(peer.take(15).upper()))) as other,
        pytest.raises(InstrumentError, match="Start `labctl serve`"),
    ):
        RemoteClock(f"127.0.0.1:{other.port}")


@pytest.mark.parametrize("repeats", [1, 2**20])
def test_a_server_closes_while_a_client_stays(repeats):
    reply = b"more than the client reads" * repeats

    def converse(peer):
        peer.send(reply)
        peer.take(1)

    listener = Listener(converse)
    with socket.create_connection(("127.0.0.1", listener.port)) as client:
        assert client.recv(1) == reply[:1]
        listener.close()
        assert reply[1:].startswith(client.makefile("rb").read())


def test_a_link_notices_a_closed_connection():
    with closing(Listener(lambda peer: None)) as server:
        address = f"TCPIP::127.0.0.1::{server.port}::SOCKET"
        link = Link(address, lambda: open_visa(address, "@py"), Cost())
        for call in (link.read, link.device_clear):
            with pytest.raises(InstrumentError, match="closed the connection"):
                call()
        link.close()
