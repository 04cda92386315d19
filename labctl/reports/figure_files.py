"""Figures as files for a paper, each beside its caption and the numbers that it shows."""

from pathlib import Path
from typing import Literal

from labctl.catalogue.selecting import Runs
from labctl.plotting import PrintStyle
from labctl.reports.contents import Contents
from labctl.reports.exhibits import Exhibit, run_exhibits
from labctl.storage.drafts import write_text
from labctl.storage.file_names import stem_of, unused

Kind = Literal["svg", "pdf", "png"]


def write_figures(
    runs: Runs,
    folder: str | Path,
    kind: Kind = "svg",
    style: PrintStyle | None = None,
    each_run: bool = False,
) -> list[Path]:
    """Write a report's figures as files in a folder, at the size of a journal's columns.

    Runs of one procedure share a few figures that compare them. With `each_run`, every run also
    gets its own. It never overwrites a file. Text stays text, so that it can be edited.
    """
    return write_files(Contents(runs), Path(folder), kind, style or PrintStyle(), each_run)


def write_files(
    contents: Contents, folder: Path, kind: Kind, style: PrintStyle, each_run: bool
) -> list[Path]:
    def write(section: str, exhibit: Exhibit) -> Path:
        """The three files share a name that none had before."""
        stem = stem_of((section, exhibit.title.lower().replace("_", " ")), 50)
        stem = stem.lstrip("-").encode()[:200].decode(errors="ignore")
        figure = exhibit.figure.save(unused(folder / f"{stem}.{kind}", ".csv", ".txt"), style)
        exhibit.write_source(figure.with_suffix(".csv"))
        lines = "".join(f"{name}: {value}\n" for name, value in exhibit.conditions)
        write_text(figure.with_suffix(".txt"), lines)
        return figure

    paths = [write(each.test, exhibit) for each in contents.findings for exhibit in each.exhibits]
    alone = contents.alone
    for name, run in contents.runs:
        if each_run or name in alone:
            paths += [
                write(name.removesuffix(run.path.suffix), e) for e in run_exhibits(run.load())
            ]
    return paths
