"""Time from SIGKILL until the guardian has made a bench safe, on real-time emulators."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import labctl
from labctl.benches.serving import serve

PROGRAM = """
import labctl
bench = labctl.open_bench("served.toml")
bench.instruments["thermal"].send("SETN 0;SETP 120;FLOW 1")  # as settle does, with no wait
bench.matrix.connect({{1: 1}})
{}
"""
WORK = {
    "sweep": 'list(bench.smu.sweep(labctl.Sweep("top", 0.5, 1, 1001, 1e-3, delay=0.1)))',
    "pulses": 'bench.pulser.fire(labctl.PulseTrain("top", 1, 0.5, count=1000))',
}
# A guardian loads its drivers after 2 s, so one that is needed sooner is slower.
AGES = {"just opened": (0.0, 0.5), "open for 4 s": (4.0, 5.0)}


def look(served, analyser):
    with served.station.turn():
        circuit, emulators = served.rig.circuit, served.rig.emulators
        circuit.catch_up(served.station.now())
        return {
            "bias": any(drive.voltage for drive in circuit.drives.values()),
            "outputs": emulators[analyser].outputs_on,
            "relays": bool(emulators["matrix"].closed),
            "heater": emulators["thermal"].settings["SETN"] == 0,
        }


def latencies(analyser, work, age):
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(f"sim:{analyser}:resistor", realtime=True) as served,
    ):
        bench = served.write_bench(Path(folder, "served.toml"))
        client = subprocess.Popen([sys.executable, "-c", PROGRAM.format(work)], cwd=folder)
        while not look(served, analyser)["bias"]:
            assert client.poll() is None
            time.sleep(0.005)
        time.sleep(random.uniform(*age))
        on = ["outputs", "relays", "heater"]
        assert all(look(served, analyser)[part] for part in on)
        start, off = time.perf_counter(), {}
        client.kill()
        while len(off) < len(on):
            now, state = time.perf_counter(), look(served, analyser)
            off = {part: now - start for part in on if not state[part]} | off
            assert now - start < 60
            time.sleep(0.005)
        client.wait()
        labctl.open_bench(bench).close()  # waits for the guardian to end
        return {part: off[part] for part in on}


def opening_time(repeats):
    with tempfile.TemporaryDirectory() as folder, serve("sim:b1500:resistor") as served:
        path, times = served.write_bench(Path(folder, "served.toml")), []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            labctl.open_bench(path).close()
            times.append(time.perf_counter() - start)
        return statistics.median(times[1:])


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 3
    for analyser in ("b1500", "k4200"):
        for name, work in WORK.items():
            for when, age in AGES.items():
                trials = [latencies(analyser, work, age) for _ in range(repeats)]
                worst = (f"{part} {max(each[part] for each in trials):.2f} s" for part in trials[0])
                print(f"{analyser}, {name}, {when}: {', '.join(worst)}; worst of {repeats}")
    guarded = opening_time(10)
    with patch("labctl.benches.connect.Guardian"):
        print(f"Open and close: {guarded:.2f} s, and {opening_time(10):.2f} s with no guardian")
