import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import hypothesis
import pytest

import labctl
from instruments.core.clock import VirtualClock
from labctl.benches.bench_file import read_bench
from labctl.benches.connect import open_rig
from labctl.benches.rig import Rig
from labctl.cli import main
from labctl.plugins.procedures import find_procedure
from labctl.running.runner import RunHooks, carry_out
from labctl.running.spec import RunSpec


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="every fault at every message")
    parser.addoption(
        "--effort", type=int, default=1, help="the slow tests, and N times the property examples"
    )
    parser.addoption(
        "--hardware", metavar="BENCH.toml", help="run the contract tests on this bench"
    )


def pytest_configure(config):
    examples = 100 * config.getoption("--effort")
    hypothesis.settings.register_profile(
        "labctl", max_examples=examples, derandomize=True, database=None, deadline=None
    )
    hypothesis.settings.load_profile("labctl")
    # The workers inherit this. They fill the cores already, so idle BLAS threads only spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # A shell starts its background jobs with Ctrl-C ignored, and several tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    if "bench_name" in metafunc.fixturenames:
        hardware = metafunc.config.getoption("--hardware")
        models = "b1500", "b1500-wgfmu", "k4200", "k2400", "k2450", "k2600"
        simulated = [f"sim:{each}:resistor" for each in models]
        metafunc.parametrize(
            "bench_name", [str(Path(hardware).resolve())] if hardware else simulated
        )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--effort") > 1:
        items[:] = [item for item in items if is_slow(item) or is_property_test(item)]
        return
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.skip(reason="slow: give --effort 2 or more"))


def is_slow(item):
    return item.get_closest_marker("slow") is not None


def is_property_test(item):
    return "effort" in item.fixturenames or hypothesis.is_hypothesis_test(item.obj)


@pytest.fixture
def effort(pytestconfig):
    """The factor on the examples of a property test that counts them itself."""
    return pytestconfig.getoption("--effort")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder, and can never reach the user's real bench."""
    monkeypatch.delenv("LABCTL_BENCH", raising=False)
    monkeypatch.setenv("WAKEPY_FAKE_SUCCESS", "yes")  # leaves the power settings alone
    monkeypatch.setenv("LABCTL_CACHE", str(tmp_path.with_name(f"{tmp_path.name}-cache")))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shared():
    """Reference files that are kept beside the checkout and cannot be distributed with it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no shared folder beside the checkout")
    return folder


@pytest.fixture
def measure():
    """`measure("iv", "sim:b1500:resistor", stop="1 V")` gives the stored run."""
    return lambda name, bench=None, seed=1, **values: labctl.run(name, bench, seed=seed, **values)


@pytest.fixture
def stopped():
    """Runs a procedure on an open bench, and stops it once `when(share done)` holds."""

    def run(name, bench, when, **values):
        stop = threading.Event()

        def watch(procedure, session):
            procedure.progress = lambda fraction, activity="": when(fraction) and stop.set()

        spec = RunSpec(find_procedure(name), values, bench)
        return carry_out(spec, RunHooks(on_start=watch, stop=stop))

    return run


@pytest.fixture
def rigged():
    """Opens a simulated bench together with its rig, where a test can see hidden state."""

    def open_with_rig(name, seed=1, prepare=lambda rig: None):
        plan = read_bench(name)
        rig = Rig(plan, plan.preset, VirtualClock(), seed)
        prepare(rig)
        return open_rig(plan, rig, seed), rig

    return open_with_rig


class Outcome:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process."""

    def run(*words):
        code = main([str(word) for word in words])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def spawn():
    """Starts `labctl WORDS...` as a process of its own."""
    started = []

    def start(*words):
        command = [sys.executable, "-m", "labctl", *map(str, words)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
