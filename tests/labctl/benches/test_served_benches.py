"""labctl itself as the client of `labctl serve`."""

import json
import signal
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import labctl
from instruments.core.errors import Refused
from instruments.core.requests import Bias
from labctl.benches.bench_file import read_bench
from labctl.benches.presets import preset_names

ANALYSERS = ["b1500", "k4200"]
LONG_SWEEP = ["start=0.5", "stop=1", "points=1001", "delay=50ms", "--out", "long.h5"]
posix_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def children_hear_ctrl_c():
    """A suite that runs as a background job ignores these, and its children would too."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGQUIT") if hasattr(signal, name)]
    previous = {number: signal.signal(number, signal.default_int_handler) for number in numbers}
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


def rows_so_far():
    try:
        return len(labctl.load("long.h5").streams["iv"]["current"])
    except (Refused, OSError, KeyError):
        return 0


@pytest.mark.parametrize(("analyser", "delay"), [("b1500", 60), ("k4200", 6)])
def test_a_very_slow_sweep_and_pulses(serving, measure, analyser, delay):
    served = serving(f"sim:{analyser}:resistor")
    bench = served.write_bench("served.toml")
    run = measure("iv", bench, stop="1 V", points=61, delay=delay)
    iv = run.streams["iv"]
    assert run.simulated
    assert iv["current"] == pytest.approx(np.linspace(0, 1, 61) / 10e3, abs=2e-7)
    assert run.cost["bench_s"] == pytest.approx(61 * delay, rel=0.05)
    pulses = measure("pulse", bench, set_pulses=2, reset_pulses=1).streams["pulse"]
    assert pulses["conductance"] == pytest.approx([1e-4] * 4, rel=0.005)


@pytest.mark.parametrize("analyser", ANALYSERS)
def test_pulses_change_a_served_device_as_one_in_process(serving, measure, analyser):
    name = f"sim:{analyser}:fe-diode"
    served, local = (
        measure("pulse", bench, set_pulses=4, reset_pulses=0).streams["pulse"]["conductance"]
        for bench in (serving(name).write_bench("served.toml"), name)
    )
    assert served[-1] > 1.2 * served[0]
    assert served == pytest.approx(local, rel=0.05)


@pytest.mark.parametrize("analyser", ANALYSERS)
def test_the_scope_and_the_temperature_source(serving, analyser):
    served = serving(f"sim:{analyser}:resistor")
    with labctl.open_bench(served.write_bench("served.toml")) as bench:
        bench.thermal.settle(85)
        assert served.rig.circuit.temperature == pytest.approx(358.15, abs=1)
        with bench.holding(Bias("top", 0.5e-3, 1e-6)):
            record = bench.scope.capture(1.0, 100_000, span=40e-9, centre=50e-9)
    assert len(record.current) >= 100_000
    assert record.current.mean() == pytest.approx(0.5e-3 / 10e3, rel=0.05)


@pytest.mark.parametrize("device", preset_names())
def test_the_written_bench_keeps_the_wiring_and_limits(serving, device):
    name = f"sim:b1500:{device}"
    served = serving(name)
    written, original = read_bench(served.write_bench("served.toml")), read_bench(name)
    assert written.preset is None and written.file.simulation is None
    assert written.file.addresses() == served.addresses
    assert written.layout.profile == original.layout.profile
    assert written.layout.terminals == original.layout.terminals
    assert written.layout.protection == original.layout.protection


def test_only_an_unedited_served_bench_is_overwritten(serving):
    first, second = serving(), serving()
    first.write_bench("served.toml")
    path = second.write_bench("served.toml")
    assert path.read_text("utf-8") == second.text
    for content in (second.text.replace("simulated = true", "").encode(), b"\xff notes", b""):
        path.write_bytes(content)
        with pytest.raises(Refused, match="Choose another name"):
            first.write_bench(path)
        assert path.read_bytes() == content


def test_what_cannot_be_served_is_refused(cli, serving):
    serving().write_bench("served.toml")
    for bench, out, cause in [
        ("sim:array:fe-diode", "new.toml", "no instruments"),
        ("served.toml", "new.toml", "[simulation]"),
        ("sim:b1500:resistor", ".", "Choose another name"),
        ("sim:b1500:resistor", "served.toml/new.toml", "cannot be written"),
    ]:
        outcome = cli("serve", "--bench", bench, "--write-bench", out)
        assert (outcome.code, outcome.out) == (2, "")
        assert cause in outcome.err
    assert not Path("new.toml").exists()


@posix_signals
def test_the_command_serves_until_it_is_told_to_end(spawn, measure):
    server = spawn("serve", "--bench", "sim:b1500:resistor", "--write-bench", "s.toml", "--seed", 1)
    addresses = json.loads(server.stdout.readline())
    written = tomllib.loads(Path("s.toml").read_text("utf-8"))
    assert addresses["b1500"] == written["analyser"]["address"]
    assert (written["simulated"], written["visa_library"]) == (True, "@py")
    run = measure("iv", "s.toml", stop="1 V", points=11)
    assert run.summary["resistance_ohm"] == pytest.approx(10e3, rel=0.003)
    server.terminate()
    out, err = server.communicate()
    assert (server.returncode, out) == (130, "")
    assert "Traceback" not in err


@posix_signals
@pytest.mark.parametrize(
    ("analyser", "ending"), [("b1500", "SIGINT"), ("k4200", "SIGTERM"), ("b1500", "SIGQUIT")]
)
def test_a_signal_ends_a_sweep_safely(serving, spawn, eventually, bias, analyser, ending):
    served = serving(f"sim:{analyser}:resistor", realtime=True)
    client = spawn("run", "iv", *LONG_SWEEP, "--bench", served.write_bench("served.toml"))
    eventually(rows_so_far)
    assert bias(served) >= 0.5
    client.send_signal(getattr(signal, ending))
    assert client.wait() == 130
    assert bias(served) == 0
    run = labctl.load("long.h5")
    iv = run.streams["iv"]
    assert run.status == "aborted"
    assert 0 < len(iv["current"]) < 1001
    assert iv["current"] == pytest.approx(iv["voltage"] / 10e3, rel=0.005)


@posix_signals
def test_an_array_with_a_heater_opens_and_cannot_be_suspended(serving, capfd):
    bench = serving("sim:b1500-crossbar:fe-diode").write_bench("served.toml")
    previous = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    try:
        with labctl.open_bench(bench) as opened:
            assert opened.has("thermal") and callable(signal.getsignal(signal.SIGTSTP))
            signal.raise_signal(signal.SIGTSTP)
        assert "Ctrl-Z is ignored" in capfd.readouterr().err
        assert signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL
    finally:
        signal.signal(signal.SIGTSTP, previous)
