"""Times each export of one run of many IV cycles, beside pandas writing the same column pairs.

    python benchmarks/export_speed.py [CYCLES]

labctl's times include reading the run and working out each cycle's values. That of pandas does not.
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas

import labctl


def timed(what: str, write, *arguments, **options) -> None:
    began = time.process_time()
    write(*arguments, **options)
    print(f"{what:20}{time.process_time() - began:7.2f} s of processor")


def main(cycles: str = "200") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        run = labctl.run("iv", "sim:b1500:rram", cycles=int(cycles), seed=1, out=out / "iv.h5")
        readings = run.streams["iv"].to_pandas()
        print(f"{len(readings):,} readings")
        timed("CSV", labctl.export, run.path, out=out / "commented")
        timed("plain CSV", labctl.export, run.path, out=out / "plain", plain=True)
        timed("MAT file", labctl.export, run.path, out=out / "iv.mat")
        timed("workbook", labctl.export, run.path, out=out / "iv.xlsx")
        loops = readings.groupby("cycle")[["voltage", "current"]]
        pairs = pandas.concat([each.reset_index(drop=True) for _, each in loops], axis=1)
        timed("pandas.to_excel", pairs.to_excel, out / "pandas.xlsx", engine="xlsxwriter")


if __name__ == "__main__":
    main(*sys.argv[1:])
