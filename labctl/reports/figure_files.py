"""Figures as files for a paper, each beside its conditions and the numbers that it shows."""

import itertools
from pathlib import Path
from typing import Literal

from instruments.core.errors import Refused
from labctl.reports.contents import Exhibit, population_exhibits, run_exhibits
from labctl.reports.finishing import save
from labctl.reports.population import populations, worth_pooling
from labctl.reports.selection import Given, named, select
from labctl.storage.file_names import stem_of


def write_figures(
    runs: Given, folder: str | Path, kind: Literal["svg", "pdf"] = "svg"
) -> list[Path]:
    """Never overwrites a file. Text stays text, so that it can be edited."""
    chosen, _ = select(runs)
    sections = [
        (name.removesuffix(run.path.suffix), run_exhibits(run)) for name, run in named(chosen)
    ]
    if worth_pooling(chosen):
        sections += [(each.title, population_exhibits(each)) for each in populations(chosen)[0]]
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        return [
            _write(exhibit, Path(folder), stem_of((section, exhibit.title.lower()), 50), kind)
            for section, exhibits in sections
            for exhibit in exhibits
        ]
    except OSError as error:
        raise Refused(
            f"{folder} cannot be written to: {error.strerror}. Choose another folder."
        ) from None


def _write(exhibit: Exhibit, folder: Path, stem: str, kind: str) -> Path:
    """The three files share a name that none had before."""
    stem = stem.lstrip("-").encode()[:200].decode(errors="ignore")
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    trios = ([folder / f"{name}.{suffix}" for suffix in (kind, "csv", "txt")] for name in names)
    figure, numbers, conditions = next(trio for trio in trios if not any(map(Path.exists, trio)))
    save(exhibit.figure, figure, kind, dpi=600)
    exhibit.write_source(numbers)
    lines = "".join(f"{name}: {value}\n" for name, value in exhibit.conditions)
    conditions.write_text(lines, encoding="utf-8", errors="replace")
    return figure
