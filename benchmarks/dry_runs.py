"""How long dry runs with very large counts take to answer, as whole commands.

python benchmarks/dry_runs.py

Each time is given beyond that of a dry run of two readings, which stands for start-up.
"""

import subprocess
import sys
import time

TARGET = 1.0  # seconds
REPEATS = 3
START_UP = "iv points=2 --bench sim:b1500:resistor"
RUNS = (
    "iv cycles=1e9",
    "endurance cycles=1e7 --bench sim:k4200:rram",
    "pulse cycles=1e5",
    "fatigue cycles=1e10",
    "retention duration=1y",
    "pulse-iv points=1e4",
    "kinetics repeats=1e4",
    "pv-loop cycles=50",
    "stdp slots=1000",
    "stdp slots=1000 cycles=1e4 priming=1e4",
    "pulse-iv points=1e4 cycles=1e4 --bench sim:k4200:rram",
    "pulse set_pulses=1e6 set_last_width=10us",
    "pulse cycles=1e9 --bench sim:k4200:rram",
    "impedance periods=1000",
    "retention pulses=1e8 state=set",
)


def seconds_for(words: str) -> float:
    command, times = [sys.executable, "-m", "labctl", "run", *words.split(), "--dry-run"], []
    for _ in range(REPEATS):
        began = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    return min(times)


def main() -> None:
    start_up = seconds_for(START_UP)
    print(f"{'start-up':<56}{start_up:5.2f} s")
    for words in RUNS:
        beyond = seconds_for(words) - start_up
        print(f"{words:<56}{beyond:5.2f} s{'  SLOW' if beyond > TARGET else ''}", flush=True)


if __name__ == "__main__":
    main()
