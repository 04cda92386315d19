"""A run that was cut off, as a job that goes through the queue like any other."""

from dataclasses import replace
from pathlib import Path

from instruments.bench import Bench
from instruments.core.errors import Refused
from labctl.running.resuming import resumed_spec
from labctl.running.spec import RunSpec
from labctl.services.jobs import QueuedRun, typed
from labctl.storage.reader import load


def resuming_job(path: Path, bench_name: str) -> QueuedRun:
    """It has the whole run's settings, so its check and its confirmation state the most stress."""
    spec = _resumed(path, bench_name)
    return QueuedRun(spec.kind, typed(spec.kind, spec.values), spec.labels, resumes=path.resolve())


def continuing_spec(job: QueuedRun, bench_name: str, bench: Bench, folder: Path) -> RunSpec:
    """A simulated sample comes back from the checkpoint, on a bench that is opened for it."""
    assert job.resumes
    spec = _resumed(job.resumes, bench_name, folder)
    if job.values != typed(spec.kind, spec.values):
        raise Refused("A resumed run keeps its settings. Remove this one, and resume it again.")
    return spec if spec.bench_to_open().emulated else replace(spec, bench=bench, seed=None)


def _resumed(path: Path, bench_name: str, folder: Path | None = None) -> RunSpec:
    parent = load(path, streams=False)
    if parent.procedure == "plan":
        raise Refused("This is a campaign's own file. Resume it under Recipes, Earlier results.")
    spec = resumed_spec(parent, bench_name, folder)
    if (bench := spec.bench_to_open()).emulated and bench.layout.name != parent.bench:
        raise Refused(f"{path.name} ran on {parent.bench}. Connect to that bench to resume it.")
    return spec
