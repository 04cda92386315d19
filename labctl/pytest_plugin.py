"""A pytest fixture for testing procedures on simulated benches."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from instruments.bench import Bench


@pytest.fixture
def sim_bench(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[..., "Bench"]]:
    """`sim_bench(name, seed=0)` opens a bench that is closed after the test.

    A bench file that describes real instruments gives its simulated counterpart. Runs go to the
    test's temporary folder, and LABCTL_BENCH is ignored.
    """
    from labctl.benches.bench_file import read_bench, simulated_counterpart
    from labctl.benches.connect import open_plan

    monkeypatch.delenv("LABCTL_BENCH", raising=False)
    monkeypatch.setattr("labctl.sessions.RUNS_FOLDER", tmp_path / "runs")
    with ExitStack() as benches:

        def open_simulated(name: str | Path = "sim:b1500:fe-diode", seed: int = 0) -> "Bench":
            return benches.enter_context(open_plan(simulated_counterpart(read_bench(name)), seed))

        yield open_simulated
