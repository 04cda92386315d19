"""Rows that a quota, or a limit on a file's size, keeps out of the run's own file."""

import errno
from pathlib import Path

import numpy as np
import pytest

import labctl
from labctl.storage import recorder
from labctl.storage.hdf5.growing import GrowingFile


@pytest.mark.parametrize("quota", [False, True])
def test_every_row_that_was_taken_is_kept(monkeypatch, quota):
    reserve = GrowingFile._reserve

    def limited(file, size):
        if file.path.parent.name == "full":
            counted = file.path.parent.glob("*.h5") if quota else [file.path]
            if sum(path.stat().st_size for path in counted) + size > 3e6:
                raise OSError(errno.EFBIG, "File too large")
        reserve(file, size)

    monkeypatch.setattr(GrowingFile, "_reserve", limited)
    monkeypatch.setattr(recorder, "rescue_folders", lambda lost: [Path("other").absolute()])
    taken = 0
    with (
        labctl.open_bench("sim:b1500:resistor") as bench,
        pytest.raises(labctl.LabctlError, match=r"did not fit are in .*a_overflow\.h5"),
        labctl.session(bench, "fill", {"rows": {"n": ""}}, out="full/a.h5") as session,
    ):
        try:
            while True:
                taken += 100_000
                session.record("rows", n=np.arange(taken - 100_000, taken))
                session.checkpoint({})
        finally:
            taken += 1
            session.record("rows", n=taken - 1)  # as a procedure may on its way out
    runs = labctl.load("full/a.h5"), labctl.load(f"{'other' if quota else 'full'}/a_overflow.h5")
    assert np.array_equal(np.concatenate([r.streams["rows"]["n"] for r in runs]), np.arange(taken))
    assert [run.status for run in runs] == ["failed"] * 2
    assert Path(runs[1].parent) == runs[0].path.absolute()
    assert len(list(Path().glob("*/*.h5"))) == 2
