"""Figures as files for a paper, each beside its conditions and the numbers that it shows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import matplotlib

from instruments.errors import Refused
from labctl.paths import stem_of, unused
from labctl.reports.contents import population_exhibits, run_exhibits
from labctl.reports.population import populations
from labctl.storage.reader import Run


def write_figures(
    runs: Sequence[Run], folder: str | Path, kind: Literal["svg", "pdf"] = "svg"
) -> list[Path]:
    """Never overwrites a file. Text stays text, so that it can be edited."""
    sections = [(run.path.stem, run_exhibits(run)) for run in runs]
    if len(runs) > 1:
        sections += [(each.title, population_exhibits(each)) for each in populations(runs)[0]]
    written = []
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for section, exhibits in sections:
            for exhibit in exhibits:
                stem = stem_of((section, exhibit.title.lower()), 50)
                path = unused(Path(folder) / f"{stem}.{kind}")
                with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
                    exhibit.figure.savefig(path, dpi=600)
                exhibit.write_source(unused(path.with_suffix(".csv")))
                conditions = "".join(f"{name}: {value}\n" for name, value in exhibit.conditions)
                unused(path.with_suffix(".txt")).write_text(conditions, encoding="utf-8")
                written.append(path)
    except OSError as error:
        raise Refused(
            f"{folder} cannot be written to: {error.strerror}. Choose another folder."
        ) from None
    return written
