"""Memory of `labctl plan` against its runs, over a day or more on the simulated bench's clock.

    python benchmarks/campaign_memory.py [HOURS]

One cell is swept, and then read over three minutes, again and again. The command runs as a process
of its own, whose resident memory is read each time that it reports a run.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil

import labctl

ROUND = """
[[step]]
procedure = "iv"
when = "alive"
parameters = { shape = "single", stop = "0.2 V", points = 5 }

[[step]]
procedure = "retention"
parameters = { duration = "180 s", points = 5 }
"""


def main(hours: str = "24") -> None:
    rounds = round(float(hours) * 20)
    with tempfile.TemporaryDirectory() as folder:
        plan, out = Path(folder, "day.toml"), Path(folder, "day")
        plan.write_text('bench = "sim:b1500:rram"\nseed = 1\n' + ROUND * rounds, encoding="utf-8")
        command = [sys.executable, "-m", "labctl", "plan", str(plan), "--out", str(out), "--json"]
        with Path(folder, "outcome.json").open("w+", encoding="utf-8") as outcome:
            process = psutil.Popen(command, stdout=outcome, stderr=subprocess.PIPE, text=True)
            megabytes = [process.memory_info().rss / 1e6 for _ in process.stderr]
            process.wait()
            outcome.seek(0)
            summary = json.load(outcome)["summary"]
        costs = [labctl.load(path, streams=False).cost for path in out.glob("[0-9]*.h5")]
    bench_hours = sum(each["bench_s"] for each in costs) / 3600
    print(f"{summary['finished']} of {summary['planned']} runs, {bench_hours:.1f} simulated hours")
    for run in np.linspace(len(megabytes) / 10, len(megabytes), 10).astype(int):
        print(f"after run {run:5}: {megabytes[run - 1]:6.1f} MB")
    later = megabytes[len(megabytes) // 10 :]
    print(
        f"{np.polyfit(range(len(later)), later, 1)[0] * 1e3:+.2f} kB a run, after the first tenth"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
