"""What becomes of the emulators' outputs when the program that turned them on dies."""

import os
import signal
import socket
import subprocess
import sys
import threading
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

import labctl
from instruments.core.errors import LabctlError, OutputsUnknown, Refused
from labctl.benches.bench_file import read_bench
from labctl.benches.driver_spec import DRIVERS
from labctl.benches.guardian.rescue import rescue
from labctl.plugins.loading import LOADED
from simulated_backends.servers.listener import Peer

EXAMPLES = Path(__file__).parents[3] / "examples"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or POSIX signals")
PROGRAM = """
import os, subprocess, sys, time
import labctl
{before}
bench = labctl.open_bench("served.toml")
{work}
print("on", flush=True)
time.sleep(120)
"""
BIAS = 'bench.smu.bias(labctl.Bias("top", 0.5, 1e-3))'


@pytest.fixture
def program(cleanup):
    """Starts a script that opens served.toml. It says "on" when its work is done."""

    def start(work=BIAS, before=""):
        Path("program.py").write_text(PROGRAM.format(work=work, before=before), "utf-8")
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [sys.executable, "program.py"], text=True, start_new_session=True, **pipes
        )
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    return start


def guardians():
    """Those of this test: each starts in its program's folder."""
    found, parents = [], set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if (
                "guardian.watch" in " ".join(process.cmdline())
                and Path(process.cwd()) == Path.cwd()
            ):
                parents.add(process.ppid())
                found.append(process)
    # On Windows, an environment's python.exe only starts the real one.
    return [process for process in found if process.pid not in parents]


def notes():
    return [path.read_text("utf-8") for path in Path.home().glob("labctl-OUTPUTS-MAY-BE-ON-*")]


def celsius_in_an_hour(served):
    with served.station.turn():
        served.station.wait(3600)
        served.rig.circuit.catch_up(served.station.now())
        return served.rig.circuit.temperature - 273.15


def unplug(emulator, monkeypatch):
    """Every message breaks the connection, until the returned event is set."""
    plugged, write = threading.Event(), emulator.write

    def unreliable(data):
        if not plugged.is_set():
            raise ConnectionResetError
        write(data)

    monkeypatch.setattr(emulator, "write", unreliable)
    return plugged


def test_a_killed_tree_leaves_no_bias_no_route_and_no_heat(serving, program, eventually, bias):
    served = serving("sim:b1500:resistor")
    served.write_bench("served.toml")
    client = program(f"bench.thermal.settle(120)\nbench.matrix.connect({{1: 1}})\n{BIAS}")
    assert client.stdout.readline() == "on\n"
    matrix, circuit, bias_at_moves = served.rig.emulators["matrix"], served.rig.circuit, []
    matrix.on_change = lambda closed: bias_at_moves.extend(
        [0, *(drive.voltage for drive in circuit.drives.values())]
    )
    assert (bias(served), len(matrix.closed), len(guardians())) == (0.5, 1, 1)
    assert celsius_in_an_hour(served) == pytest.approx(120)
    with pytest.raises(Refused, match="in use by another labctl"):
        labctl.open_bench("served.toml")
    Path("served.toml").unlink()
    if sys.platform != "win32":
        guardians()[0].terminate()  # as when every Python process is told to end
    for child in psutil.Process(client.pid).children(recursive=True):
        child.kill()
    client.kill()
    eventually(lambda: not guardians())
    assert (bias(served), len(matrix.closed), notes()) == (0, 0, [])
    assert set(bias_at_moves) == {0}
    assert celsius_in_an_hour(served) == pytest.approx(25)


@posix_only
def test_a_killed_group_leaves_no_pulses_on_a_4200(serving, program, eventually):
    served = serving("sim:k4200:resistor", realtime=True)
    assert "clock" not in tomllib.loads(served.text)
    served.write_bench("served.toml")
    client = program('bench.pulser.fire(labctl.PulseTrain("top", 1, 0.5, count=1000))')

    def pulsing():
        with served.station.turn():
            served.rig.circuit.catch_up(served.station.now())
            return any(drive.voltage > 0.9 for drive in served.rig.circuit.drives.values())

    eventually(pulsing)
    os.killpg(client.pid, signal.SIGKILL)
    eventually(lambda: not guardians())
    with served.station.turn():
        assert not served.rig.emulators["k4200"].outputs_on


@posix_only
def test_children_neither_hide_a_death_nor_cause_one(serving, program, eventually, bias, cleanup):
    served = serving("sim:k4200:resistor")
    served.write_bench("served.toml")
    client = program(f"""{BIAS}
if (brief := os.fork()) == 0:
    sys.exit()
os.waitpid(brief, 0)
if os.fork() == 0:
    time.sleep(120)
subprocess.Popen(["sleep", "120"], close_fds=False)
""")
    cleanup.callback(os.killpg, client.pid, signal.SIGKILL)
    assert client.stdout.readline() == "on\n"
    assert bias(served) == 0.5
    client.kill()
    eventually(lambda: not guardians())
    assert (bias(served), notes()) == (0, [])


@pytest.mark.parametrize(
    "loading", ["labctl.load_plugin('mine.py')", "exec(open('mine.py').read())"]
)
def test_a_driver_of_ones_own_is_used(serving, program, eventually, bias, cleanup, loading):
    Path("mine.py").write_text((EXAMPLES / "own_driver.py").read_text("utf-8"), "utf-8")
    labctl.load_plugin("mine.py")
    cleanup.callback(LOADED.pop)
    cleanup.callback(DRIVERS.plugged_in.pop, "simple-smu")
    served = serving(EXAMPLES / "own_driver.toml")
    served.write_bench("served.toml")
    client = program(before=loading)
    assert client.stdout.readline() == "on\n"
    assert bias(served) == 0.5
    Path("mine.py").unlink()
    client.kill()
    eventually(lambda: not guardians())
    assert bias(served) == 0


def test_a_later_run_waits_and_is_left_alone(serving, program, eventually, bias):
    served = serving("sim:b1500:resistor")
    served.write_bench("served.toml")
    client = program()
    assert client.stdout.readline() == "on\n"
    (first,) = guardians()
    client.kill()
    assert client.communicate() == ("", "")
    with labctl.open_bench("served.toml") as bench:
        assert bias(served) == 0
        bench.smu.bias(labctl.Bias("top", 0.7, 1e-3))
        eventually(lambda: first not in guardians())
        assert bias(served) == 0.7


def test_a_guardian_is_silent_and_ends_with_its_bench(serving, monkeypatch, eventually):
    served = serving("sim:b1500:resistor", realtime=True)
    peers, attend = [], Peer.__init__
    monkeypatch.setattr(Peer, "__init__", lambda *given: peers.append(attend(*given)))
    with labctl.open_bench(served.write_bench("served.toml")):
        assert len(guardians()) == 1
    eventually(lambda: not guardians())
    assert len(peers) == len(served.addresses)


def test_a_silent_instrument_is_tried_again(serving, monkeypatch, eventually, bias):
    served = serving("sim:k4200:resistor")
    bench = labctl.open_bench(served.write_bench("served.toml"))
    bench.smu.bias(labctl.Bias("top", 0.5, 1e-3))
    plugged = unplug(served.rig.emulators["k4200"], monkeypatch)
    with pytest.raises(OutputsUnknown):
        bench.close()
    eventually(lambda: any("closed the connection" in note for note in notes()))
    # A later program is not turned away. It learns what happened, and its guardian takes over.
    with pytest.raises(OutputsUnknown, match=r"left the SIMULATED k4200 .* its guardian could not"):
        labctl.open_bench("served.toml")
    assert bias(served) == 0.5
    plugged.set()
    eventually(lambda: not guardians())
    assert (bias(served), notes()) == (0, [])


def test_a_note_outlasts_its_guardian(serving, program, monkeypatch, eventually, bias, capsys):
    served = serving("sim:k4200:resistor")
    served.write_bench("served.toml")
    client = program(f"bench.thermal.settle(120)\n{BIAS}")
    assert client.stdout.readline() == "on\n"
    plugged = unplug(served.rig.emulators["k4200"], monkeypatch)
    client.kill()
    eventually(lambda: celsius_in_an_hour(served) < 26)
    eventually(lambda: any("closed the connection" in note for note in notes()))
    guardians()[0].kill()
    eventually(lambda: not guardians())
    plugged.set()
    with labctl.open_bench("served.toml"):
        assert (bias(served), notes()) == (0, [])
    assert "is safe now, but an earlier program left this note" in capsys.readouterr().err


def test_a_guardian_gives_up_and_the_doctor_passes_its_word_on(serving, monkeypatch, cli):
    served = serving("sim:k4200:resistor")
    spec = read_bench(served.write_bench("served.toml"))
    plugged = unplug(served.rig.emulators["k4200"], monkeypatch)
    monkeypatch.setattr("labctl.benches.guardian.rescue._PATIENCE", 0.2)
    before = set(threading.enumerate())
    locks = {address: ExitStack() for address in served.addresses.values()}
    rescue(spec.file, spec.instruments(), True, locks, {})
    for thread in set(threading.enumerate()) - before:
        thread.join()
    (note,) = notes()
    assert served.addresses["k4200"] in note
    assert "FAIL  k4200 outputs: OUTPUTS MAY STILL" in cli("doctor", "--bench", "served.toml").out
    plugged.set()
    assert "FAIL  k4200 outputs: It is safe now" in cli("doctor", "--bench", "served.toml").out
    assert (cli("doctor", "--bench", "served.toml").code, notes()) == (0, [])


@pytest.mark.parametrize("broken", ["executable", "path"])
def test_no_guardian_means_no_bench(serving, monkeypatch, broken):
    path = serving("sim:b1500:resistor").write_bench("served.toml")
    labctl.open_bench(path).close()
    with monkeypatch.context() as patch:
        patch.setattr(sys, broken, "no-such-python" if broken == "executable" else [])
        with pytest.raises(LabctlError, match=r"guardian .* could not start: (no-such|ModuleNot)"):
            labctl.open_bench(path)
    labctl.open_bench(path).close()


def test_the_served_4200_takes_one_client_at_a_time(serving, visa, monkeypatch):
    monkeypatch.setattr("simulated_backends.servers.raw_socket._LEAVING_TIME", 0.05)
    address = serving("sim:k4200:resistor").addresses["k4200"]
    first = visa(address, "\0")
    assert "4200" in first.query("ID")
    with socket.create_connection(("127.0.0.1", int(address.split("::")[2]))) as second:
        assert second.recv(100) == b""
    monkeypatch.setattr("simulated_backends.servers.raw_socket._LEAVING_TIME", 60)
    first.close()
    assert "4200" in visa(address, "\0").query("ID")


def test_a_killed_program_leaves_no_voltage_on_a_wgfmu(serving, program, eventually, bias):
    served = serving("sim:b1500-wgfmu:resistor", realtime=True)
    served.write_bench("served.toml")
    client = program('bench.pulser.fire(labctl.PulseTrain("top", 1, 1000, edge=1e-3))')
    eventually(lambda: bias(served) > 0.9)
    client.kill()
    eventually(lambda: not guardians())
    with served.station.turn():
        assert not served.rig.emulators["b1500"].outputs_on
    assert (bias(served), notes()) == (0, [])


def test_a_killed_programs_waveform_is_aborted_in_a_pause(serving, program, eventually):
    served = serving("sim:b1500-wgfmu:resistor")
    served.write_bench("served.toml")
    sequencer, held = served.rig.emulators["b1500"].sequencer, []
    abort = sequencer.abort

    def watched_abort():
        running = sequencer.running
        abort()
        held.extend([sequencer.channels[101].level] * running)

    sequencer.abort = watched_abort
    program("""
wait = bench.clock.wait
bench.clock._doze = lambda seconds: (wait(0.3), os._exit(1)) if seconds > 1 else wait(seconds)
times = [n * 1e-2 + t for n in range(20) for t in (1e-6, 9.99e-3, 9.991e-3, 1e-2)]
bench.pulser.fire(labctl.Waveform((0, *times, 0.24), {"top": (0, *(2, 2, 0, 0) * 20, 0)}, 100))
""").wait()
    eventually(lambda: not guardians())
    assert (held, served.rig.emulators["b1500"].outputs_on) == ([0], False)
