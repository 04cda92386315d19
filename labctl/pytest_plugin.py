"""A pytest fixture for testing procedures on simulated benches."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from instruments.core.errors import OutputsUnknown

if TYPE_CHECKING:
    from instruments.bench import Bench
    from simulated_backends.emulators.faults import Fault


@pytest.fixture
def sim_bench(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[..., "Bench"]]:
    """`sim_bench(name, seed=0)` opens a bench that is closed after the test.

    A bench file that describes real instruments gives its simulated counterpart. Runs go to the
    test's temporary folder, and LABCTL_BENCH is ignored. `fault` strikes `after` so many
    messages, at the `instrument` of that name, or else at the one that drives the device.
    """
    from instruments.core.clock import VirtualClock
    from labctl.benches.bench_file import read_bench, simulated_counterpart
    from labctl.benches.connect import open_rig
    from labctl.benches.rig import Rig
    from simulated_backends.emulators.faults import FAULTS, Faulty

    def open_simulated(
        name: str | Path = "sim:b1500:fe-diode",
        seed: int = 0,
        fault: "Fault | None" = None,
        after: int = 0,
        instrument: str | None = None,
    ) -> "Bench":
        spec = simulated_counterpart(read_bench(name))
        assert spec.preset
        rig = Rig(spec, spec.preset, VirtualClock(), seed)
        if fault is None:
            return benches.enter_context(open_rig(spec, rig, seed))
        assert fault in FAULTS, f"choose a fault from {FAULTS}"
        assert rig.emulators, "faults need a bench with instruments"
        names = {key: table.name_under(key) for key, table in spec.file.tables().items()}
        struck = names.get(instrument, instrument) if instrument else next(iter(rig.emulators))
        assert struck in rig.emulators, f"choose an instrument from {list(rig.emulators)}"
        rig.emulators[struck] = faulty = Faulty(rig.emulators[struck], rig.clock)
        bench = benches.enter_context(open_rig(spec, rig, seed))
        faulty.inject(fault, after)
        return bench

    monkeypatch.delenv("LABCTL_BENCH", raising=False)
    monkeypatch.setattr("labctl.storage.file_names.RUNS_FOLDER", tmp_path / "runs")
    with suppress(OutputsUnknown), ExitStack() as benches:  # an unplugged emulator harms nothing
        yield open_simulated
