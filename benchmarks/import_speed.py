"""Times `labctl import` on 100 MB exports, from the start of its process to the end."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SIZE = 100_000_000


def rows(count: int, pattern: str) -> str:
    voltage = np.sin(np.linspace(0, 2 * np.pi, count))
    current = np.random.default_rng(0).normal(voltage * 1e-5, 1e-8)
    pairs = zip(voltage.tolist(), current.tolist(), strict=True)
    return "".join(pattern.format(*pair) for pair in pairs)


def filled(top: str, part: str) -> str:
    return top + part * (SIZE // len(part) + 1)


def records(points: int) -> str:
    settings = "".join(f"AnalysisSetup, Analysis.Setup.Vector.Graph.{n}, 0\r\n" for n in range(250))
    table = rows(points, "DataValue, {}, {}\r\n")
    return filled("", f"SetupTitle, IV\r\n{settings}DataName, V1, I1\r\n{table}")


EXPORTS = {
    "EasyEXPERT, one record": lambda: filled(
        "SetupTitle, IV\r\nDataName, V1, I1\r\n", rows(5000, "DataValue, {}, {}\r\n")
    ),
    "EasyEXPERT, records of 10,000 rows": lambda: records(10_000),
    "EasyEXPERT, records of 1,000 rows": lambda: records(1000),
    "plain CSV": lambda: filled("V,I\n", rows(5000, "{:.5f},{:.6e}\n")),
    "semicolons and decimal commas": lambda: filled(
        "V;I\n", rows(5000, "{:.5f};{:.6e}\n").replace(".", ",")
    ),
}


def main() -> None:
    for name, text in EXPORTS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "export.csv"
            path.write_bytes(text().encode())
            command = [sys.executable, "-m", "labctl", "import", str(path), "--out", folder]
            began, used = time.perf_counter(), sum(os.times()[2:4])
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            wall, processor = time.perf_counter() - began, sum(os.times()[2:4]) - used
            print(f"{name}: {wall:.1f} s, of which {processor:.1f} s on the processor", flush=True)


if __name__ == "__main__":
    main()
