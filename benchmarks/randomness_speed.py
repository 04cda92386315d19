"""Seconds for the 15 tests of SP 800-22 on 1 Mbit, beside sp80022suite, which wraps NIST's C code.

Give the Python of an environment that has sp80022suite as the argument. The two take turns on the
same bits, and imports are not timed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from labctl.randomness.sp800_22 import p_values

TURNS = 5
PEER = """
import json, time, sp80022suite as suite
bits = open("bits", "rb").read()
tests = {
    "frequency": (), "block_frequency": (128,), "cumulative_sums": (), "runs": (),
    "longest_run_of_ones": (), "rank": (), "discrete_fourier_transform": (),
    "non_overlapping_template_matchings": (9,), "overlapping_template_matchings": (9,),
    "universal": (), "approximate_entropy": (10,), "random_excursions": (),
    "random_excursions_variant": (), "linear_complexity": (500,), "serial": (16,),
}
start = time.perf_counter()
found = [getattr(suite, name)(*settings, bits) for name, settings in tests.items()]
print(json.dumps([time.perf_counter() - start, found]))
"""


def write_templates(folder):
    """The peer reads the templates that cannot overlap themselves from its working folder."""
    words = (f"{number:09b}" for number in range(512))
    lines = [" ".join(w) for w in words if all(w[cut:] != w[:-cut] for cut in range(1, 9))]
    (folder / "templates").mkdir()
    (folder / "templates" / "template9").write_text("\n".join(lines) + "\n")


def main(python):
    bits = np.random.default_rng(1).integers(0, 2, 1_000_000, np.uint8)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        write_templates(Path(folder))
        bits.tofile(Path(folder) / "bits")
        for _ in range(TURNS):
            start = time.perf_counter()
            found = p_values(bits)
            ours.append(time.perf_counter() - start)
            command = [Path(python).absolute(), "-c", PEER]
            seconds, peer = json.loads(subprocess.check_output(command, cwd=folder))
            theirs.append(seconds)
    print(f"{'test':28}least p-value, and the peer's one")
    for (name, values), value in zip(found.items(), peer, strict=True):
        print(f"{name:28}{values.min(initial=1):.6f}  {value:.6f}")
    print(f"labctl {median(ours):.3f} s, sp80022suite {median(theirs):.3f} s: ", end="")
    print(f"{median(theirs) / median(ours):.1f} times as fast (medians of {TURNS})")


if __name__ == "__main__":
    main(sys.argv[1])
