import time
from contextlib import ExitStack, closing

import pytest
import pyvisa

from labctl.benches.serving import serve


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """Guardians leave their notes there."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serving(cleanup):
    """Serves a bench in threads of this process."""
    return lambda bench="sim:b1500:resistor", seed=1, **options: cleanup.enter_context(
        serve(bench, seed=seed, **options)
    )


@pytest.fixture
def visa(cleanup):
    """Opens an address with plain pyvisa-py."""

    def open_resource(address, end="\n", timeout=10_000):
        resource = pyvisa.ResourceManager("@py").open_resource(
            address, read_termination=end, write_termination=end, timeout=timeout
        )
        return cleanup.enter_context(closing(resource))

    return open_resource


@pytest.fixture
def eventually():
    """Waits for a condition. The limit only keeps a broken test from hanging."""

    def wait_for(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait_for


@pytest.fixture
def bias():
    """The largest voltage that any source of a served bench applies."""

    def largest(served):
        with served.station.turn():
            circuit = served.rig.circuit
            circuit.catch_up(served.station.now())
            return max((abs(drive.voltage) for drive in circuit.drives.values()), default=0)

    return largest
