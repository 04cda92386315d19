"""The outcomes of all jobs as one table, with each training averaged over its seeds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from labctl.reproduction.catalogue import Paper
from labctl.reproduction.jobs import Experiment, ExperimentJob, JobOutcome
from labctl.reproduction.lab import Picture
from labctl.reproduction.outside_data import OutsideData
from labctl.reproduction.rows import Judgement, NotRun, Row, averaged, written


class ComparisonLine(NamedTuple):
    """A row as it is shown and stored. `value` is ours as a number, in `unit`."""

    quantity: str
    verdict: Judgement
    note: str
    paper: str = ""
    simulated: str = ""
    target: str = ""
    basis: str = ""
    value: float | None = None
    unit: str = ""
    reduced: str = ""


class Section(NamedTuple):
    paper: Paper
    experiment: Experiment
    lines: list[ComparisonLine]
    pictures: list[Picture]
    files: list[Path]
    cpu_s: float

    @property
    def reduction(self) -> str:
        """A sentence, if any rows come from smaller runs."""
        how = max((line.reduced for line in self.lines), key=len, default="")
        return how and f"Reduced rows are from a smaller run, and are not judged: {how}."


def jobs_of(
    papers: Sequence[Paper], folder: Path, seeds: range, quick: bool, data: OutsideData
) -> list[ExperimentJob]:
    """Only the first seed is drawn."""
    jobs = []
    for experiment in (each for paper in papers for each in paper.experiments):
        for seed in seeds if experiment.trains else seeds[:1]:
            first = seed == seeds[0]
            name = experiment.name if first else f"{experiment.name}-seed{seed}"
            jobs.append(ExperimentJob(experiment, folder / name, seed, quick, data, drawn=first))
    return jobs


def sections_of(
    papers: Sequence[Paper], jobs: Sequence[ExperimentJob], outcomes: Sequence[JobOutcome]
) -> list[Section]:
    sections = []
    for paper in papers:
        for experiment in paper.experiments:
            own = [n for n, job in enumerate(jobs) if job.experiment == experiment]
            sections.append(
                Section(
                    paper,
                    experiment,
                    lines_of(experiment, [outcomes[n] for n in own]),
                    [picture for n in own for picture in outcomes[n].pictures],
                    [path for n in own for path in sorted(jobs[n].folder.glob("*.h5"))],
                    sum(outcomes[n].cpu_s for n in own),
                )
            )
    return sections


def lines_of(experiment: Experiment, outcomes: Sequence[JobOutcome]) -> list[ComparisonLine]:
    """An experiment that was cut short ends with a line that says why."""
    by_quantity = defaultdict(list)
    for outcome in outcomes:
        for row in outcome.rows:
            by_quantity[row.quantity].append(row)
    endings = dict.fromkeys((each.cut_short, each.reason) for each in outcomes)
    return [_line(averaged(rows), len(rows), len(outcomes)) for rows in by_quantity.values()] + [
        ComparisonLine(experiment.title, verdict, reason) for verdict, reason in endings if verdict
    ]


def tally(lines: Sequence[ComparisonLine]) -> dict[str, int]:
    counts = Counter(line.verdict for line in lines)
    return {verdict: counts[verdict] for verdict in Judgement if counts[verdict]}


def tally_text(lines: Sequence[ComparisonLine]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in tally(lines).items())


def _line(row: Row, seeds: int, seeds_asked: int) -> ComparisonLine:
    target = row.target.wording.format(written(row.target.value, row.unit)) if row.target else ""
    line = ComparisonLine(
        row.quantity, row.verdict, "", written(row.paper, row.unit, 5), "", target, row.basis
    )
    if isinstance(row.ours, NotRun):
        return line._replace(note=row.ours.reason)
    notes = []
    if row.each_seed:
        notes.append(f"Mean of {', '.join(written(each, row.unit) for each in row.each_seed)}.")
    if seeds < seeds_asked:
        notes.append(f"Only {seeds} of {seeds_asked} seeds got this far.")
    error = f" ± {written(float(f'{row.error:.2g}'), row.unit)}" if row.error else ""
    return line._replace(
        note=" ".join(notes),
        simulated=written(row.ours, row.unit) + error,
        value=None if isinstance(row.ours, str) else row.ours,
        unit=row.unit,
        reduced=row.reduced,
    )
