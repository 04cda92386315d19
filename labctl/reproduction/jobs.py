"""One experiment with one seed, from its runs to its rows and figures."""

import inspect
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from instruments.core.errors import Aborted, LabctlError, Terminated
from labctl.reproduction.lab import Lab, Picture
from labctl.reproduction.outside_data import OutsideData
from labctl.reproduction.rows import Judgement, NotRun, Row
from labctl.running.worker_process import Oversight
from labctl.storage.layout import plain

INTERRUPTED = "It was interrupted. Give its name to labctl reproduce to run it again."


class Experiment(NamedTuple):
    rows: Callable[[Lab], Iterator[Row]]
    place: str  # in the paper
    theirs: str = "measured"  # how the paper got its values
    trains: bool = False  # and so is averaged over seeds
    long: bool = False  # and so is started first

    @property
    def name(self) -> str:
        return self.rows.__name__.replace("_", "-")

    @property
    def title(self) -> str:
        return inspect.cleandoc(self.rows.__doc__ or "").partition("\n")[0].removesuffix(".")

    @property
    def conditions(self) -> str:
        return " ".join(inspect.cleandoc(self.rows.__doc__ or "").partition("\n")[2].split())


class ExperimentJob(NamedTuple):
    experiment: Experiment
    folder: Path
    seed: int = 1
    quick: bool = False
    data: OutsideData = OutsideData()
    drawn: bool = True


@dataclass
class JobOutcome:
    rows: list[Row] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    cut_short: Judgement | None = None  # failed or stopped
    reason: str = ""
    cpu_s: float = 0.0


def perform(job: ExperimentJob, oversight: Oversight) -> JobOutcome:
    """However it ends, the rows and figures that it had reached are kept."""
    lab = Lab(job.folder, job.seed, job.quick, job.data, oversight)
    outcome, began = JobOutcome(), time.process_time()
    try:
        try:
            for row in job.experiment.rows(lab):
                ours = row.ours if isinstance(row.ours, NotRun) else plain(row.ours)
                reduced = ", ".join(lab.reductions)
                outcome.rows.append(
                    row._replace(ours=ours, error=plain(row.error), reduced=reduced)
                )
        finally:
            outcome.pictures = lab.save_figures() if job.drawn else []
    except (Aborted, Terminated):
        outcome.cut_short, outcome.reason = Judgement.STOPPED, INTERRUPTED
    except LabctlError as error:
        outcome.cut_short, outcome.reason = Judgement.FAILED, str(error)
    except Exception as error:
        outcome.cut_short, outcome.reason = Judgement.FAILED, f"{type(error).__name__}: {error}."
        with suppress(OSError):  # the disk may be what failed
            (path := lab.file("error.txt")).write_text(traceback.format_exc(), encoding="utf-8")
            outcome.reason += f" See {path}."
    outcome.cpu_s = time.process_time() - began
    return outcome
