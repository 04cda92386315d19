"""One sequence on many RRAM cells: on a PMU, on a WGFMU, and step by step with SMU reads.

python benchmarks/same_statistics.py [CELLS]

All of it is simulated. Each row has the median conductance, and its quartiles, after eight set
pulses and after eight reset pulses. p is that of a Kolmogorov-Smirnov test against the first row.
"""

import sys

import numpy as np
from scipy.stats import ks_2samp

import labctl
from labctl import FastReads, PulseStep, ReadStep, Sequence, SmuReads, WaitStep

AFTER = WaitStep(150e-6), ReadStep("top", 0.2, 100e-6)
STEPS = (PulseStep("top", -1.3, 1e-6, 8), *AFTER, PulseStep("top", 1.85, 1e-6, 8), *AFTER)
READS = {"fast": FastReads(96e-6, 1e-3), "smu": SmuReads(1e-3)}


def states(source, reads, seed):
    with labctl.open_bench(f"sim:{source}:rram", seed) as bench:
        blocks = bench.play(Sequence(STEPS, 1, reads))
        return np.concatenate([block.current["top"] / block.voltage for block in blocks])


def main(cells=100):
    first = None
    for n, (source, mode) in enumerate((s, m) for s in ("k4200", "b1500-wgfmu") for m in READS):
        seeds = range(n * cells, (n + 1) * cells)  # other cells in each row
        found = np.array([states(source, READS[mode], seed) for seed in seeds]).T * 1e6
        first = found if first is None else first
        columns = (
            "{1:6.1f} µS ({0:.0f} to {2:.0f})".format(*np.percentile(own, (25, 50, 75)))
            + f", p {ks_2samp(own, other).pvalue:.2f}"
            for own, other in zip(found, first, strict=True)
        )
        print(f"{source:<13}{mode:<6}", *columns, sep="  ", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
