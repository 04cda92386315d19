"""Time from Ctrl-C or SIGTERM until the bias is off, in a long sweep on real-time emulators."""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from labctl.benches.serving import serve

REPEATS = 3
PACES = ["delay=10ms", "delay=6s", "integration=200ms"]


def wait_for_bias(served, on, client):
    while True:
        ended = client.poll() is not None
        with served.station.turn():
            circuit = served.rig.circuit
            circuit.catch_up(served.station.now())
            if any(drive.voltage for drive in circuit.drives.values()) == on:
                return
        if ended:
            raise RuntimeError(f"The run ended with the bias {'never' if on else 'still'} on.")
        time.sleep(0.005)


def latency(analyser, pace, ending):
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(f"sim:{analyser}:resistor", realtime=True) as served,
    ):
        bench = served.write_bench(Path(folder, "served.toml"))
        words = ["run", "iv", "start=0.5", "stop=1", "points=1001", pace, "--bench", bench]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        client = subprocess.Popen([sys.executable, "-m", "labctl", *words], cwd=folder, **quiet)
        wait_for_bias(served, True, client)
        time.sleep(random.uniform(0.5, 1.0))
        start = time.perf_counter()
        client.send_signal(ending)
        wait_for_bias(served, False, client)
        delay = time.perf_counter() - start
        assert client.wait() == 130
        return delay


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    for analyser in sys.argv[1:] or ["b1500", "k4200"]:
        for pace in PACES:
            for ending in (signal.SIGINT, signal.SIGTERM):
                worst = max(latency(analyser, pace, ending) for _ in range(REPEATS))
                print(f"{analyser}, {pace}, {ending.name}: {worst:.3f} s, worst of {REPEATS}")
