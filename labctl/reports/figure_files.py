"""Figures as files for a paper, each beside its conditions and the numbers that it shows."""

from pathlib import Path
from typing import Literal

from labctl.reports.contents import Exhibit, population_exhibits, run_exhibits
from labctl.reports.population import populations, worth_pooling
from labctl.reports.selection import Given, named, select
from labctl.storage.drafts import write_text
from labctl.storage.file_names import stem_of, unused


def write_figures(
    runs: Given, folder: str | Path, kind: Literal["svg", "pdf"] = "svg"
) -> list[Path]:
    """Write the figures of runs as files in a folder.

    It never overwrites a file. Text stays text, so that it can be edited.
    """
    chosen, _ = select(runs)
    sections = [
        (name.removesuffix(run.path.suffix), run_exhibits(run)) for name, run in named(chosen)
    ]
    if worth_pooling(chosen):
        sections += [(each.title, population_exhibits(each)) for each in populations(chosen)[0]]
    return [
        _write(exhibit, Path(folder), stem_of((section, exhibit.title.lower()), 50), kind)
        for section, exhibits in sections
        for exhibit in exhibits
    ]


def _write(exhibit: Exhibit, folder: Path, stem: str, kind: str) -> Path:
    """The three files share a name that none had before."""
    stem = stem.lstrip("-").encode()[:200].decode(errors="ignore")
    figure = exhibit.figure.save(unused(folder / f"{stem}.{kind}", ".csv", ".txt"))
    exhibit.write_source(figure.with_suffix(".csv"))
    lines = "".join(f"{name}: {value}\n" for name, value in exhibit.conditions)
    write_text(figure.with_suffix(".txt"), lines)
    return figure
