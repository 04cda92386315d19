"""Bench time of DC and pulsed jobs, beside the instrument's own limit.

python benchmarks/bench_time.py [CYCLES]

All of it is simulated. The limit is the time for which the pulses, waits and reads themselves last.
DC jobs stand beside pymeasure or QCoDeS, and pulsed ones are run with fast and with SMU reads.
"""

import sys
import tempfile
from pathlib import Path

from dc_jobs import ASKED, PEERS, Labctl, bench_time

import labctl

SMU_CYCLES = 50
FAST_SOURCES = ("k4200", "b1500-wgfmu")


def own_limit(run):
    """The pulses at the set width, a wait after each burst, and the reads."""
    values, device, cost = run.parameters, run.profile, run.cost
    width = values.get("set_width") or device["set"]["width"]
    bursts = run.streams["cells"]["rounds"].sum() if "cells" in run.streams else cost["pulses"]
    reads = cost["reads"] * device["read"]["time"]
    return cost["pulses"] * width + bursts * values["settle"] + reads


def dc_table():
    print(f"{'job':<7}{'bench':<7}{'labctl':>10}{'limit':>10}{'ratio':>7}{'peer':>11}")
    for job, limit in ASKED.items():
        for model, (name, peer) in PEERS.items():
            with tempfile.TemporaryDirectory() as folder:
                ours, theirs = (bench_time(c, model, job, Path(folder)) for c in (Labctl, peer))
            print(
                f"{job:<7}{model:<7}{ours:>8.3f} s{limit:>8.3f} s{ours / limit:>7.2f}"
                f"{theirs:>9.3f} s  {name}",
                flush=True,
            )


def pulsed_table(cycles=10_000):
    print(f"{'job':<34}{'bench':<26}{'reads':<7}{'bench time':>11}{'limit':>9}{'messages':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for number, (job, name, bench, values) in enumerate(jobs(cycles)):
            run = labctl.run(name, bench, seed=1, out=Path(folder) / f"{number}.h5", **values)
            seconds, mode = run.cost["bench_s"], run.summary["read_mode"]
            print(
                f"{job:<34}{bench:<26}{mode:<7}{seconds:>9.2f} s{own_limit(run):>7.3f} s"
                f"{run.cost['bus_messages']:>10,}  {remark(run)}",
                flush=True,
            )


def jobs(cycles):
    trains = {"set_pulses": 100, "reset_pulses": 100}
    for source in FAST_SOURCES:
        bench = f"sim:{source}:rram"
        for mode, count in ((None, cycles), ("smu", SMU_CYCLES)):
            yield "pulse, 100 up and 100 down", "pulse", bench, trains | {"read_mode": mode}
            values = {"cycles": count, "read_mode": mode}
            yield f"endurance, {count:,} cycles read", "endurance", bench, values
    for mode in (None, "smu"):
        values = {"cells": 16, "read_mode": mode}
        yield "program, 16 cells", "program", "sim:k4200-crossbar:rram", values


def remark(run):
    if run.procedure == "endurance":
        return f"{run.summary['cycles_read'] / run.cost['bench_s']:,.0f} cycles/s"
    return f"final yield {run.summary['final_yield']:.2f}" if run.procedure == "program" else ""


if __name__ == "__main__":
    dc_table()
    pulsed_table(*(int(float(word)) for word in sys.argv[1:]))
