"""A bench that says it is simulated opens only what `labctl serve` vouches for."""

import socket
from pathlib import Path

import pytest
import pyvisa

import labctl
from instruments.core.errors import InstrumentError, Refused
from labctl.benches.serving import serve

BENCH = """
simulated = true
analyser = {{ model = "k4200", address = "{address}" }}
terminals = {{ top = {{ smu = 1 }}, bottom = "ground" }}
device.limits.top = {{ voltage = ["-2 V", "2 V"], current = "1 mA" }}
"""
PLAN = 'bench = "lab.toml"\ndevices = ["A"]\n[[step]]\nprocedure = "iv"\nparameters.stop = 1\n'


@pytest.fixture
def forbid_opening(monkeypatch):
    def forbid():
        def fail(*arguments):
            pytest.fail("an address was opened")

        monkeypatch.setattr(pyvisa.ResourceManager, "open_resource", fail)
        monkeypatch.setattr(socket, "create_connection", fail)

    yield forbid
    monkeypatch.undo()


@pytest.mark.parametrize("address", ["GPIB0::17::INSTR", "TCPIP::127.0.0.1::1225::SOCKET"])
@pytest.mark.parametrize("command", ["run iv stop=1V --bench", "doctor --bench", "plan"])
def test_an_address_that_nobody_serves_is_refused(cli, forbid_opening, address, command):
    forbid_opening()
    Path("lab.toml").write_text(BENCH.format(address=address))
    Path("plan.toml").write_text(PLAN)
    outcome = cli(*command.split(), "plan.toml" if command == "plan" else "lab.toml")
    assert outcome.code == 2
    assert f"nothing emulates {address}" in outcome.err
    assert not list(Path().rglob("*.h5"))


@pytest.mark.parametrize("part", ["thermal", "clock"])
def test_one_foreign_address_among_served_ones_is_refused(serving, forbid_opening, part):
    served = serving()
    old, new = served.addresses["thermal"], "GPIB0::9::INSTR"
    if part == "clock":
        old, new = served.text.split('clock = "')[1].split('"')[0], "127.0.0.1:1225"
    Path("lab.toml").write_text(served.text.replace(old, new), "utf-8")
    forbid_opening()
    with pytest.raises(Refused, match=f"nothing emulates {new}"):
        labctl.open_bench("lab.toml")


def test_a_file_is_good_only_while_its_server_runs(forbid_opening, measure):
    with serve("sim:b1500:resistor", seed=1, realtime=True) as served:
        Path("lab.toml").write_text(served.text + "\n# edited\n", "utf-8")
        assert measure("iv", "lab.toml", stop="1 V", points=3).simulated
        bench = labctl.open_bench("lab.toml")
    forbid_opening()
    with pytest.raises(InstrumentError, match="`labctl serve` has ended"):
        bench.close()
    with pytest.raises(Refused, match="Or start `labctl serve`"):
        labctl.open_bench("lab.toml")
