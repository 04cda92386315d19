"""Turns what a user names (files, folders and conditions) into runs."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from instruments.core.errors import Refused
from labctl.catalogue.conditions import RunCondition
from labctl.catalogue.index import Unreadable, read_afresh, runs_under
from labctl.catalogue.listed_runs import ListedRun
from labctl.catalogue.variables import Variable, variable, variables
from labctl.storage import file_names

if TYPE_CHECKING:
    from labctl.storage.reader import Run

Runs: TypeAlias = "str | os.PathLike[str] | Run | ListedRun | Iterable[Runs]"
"""Files, folders, conditions and runs, alone or in lists."""


@dataclass
class RunSelection(Sequence[ListedRun]):
    """The runs that `find` found. `left_out` names each that it could not give, and why."""

    runs: list[ListedRun]
    left_out: list[tuple[str, str]] = field(default_factory=list)
    conditions: list[RunCondition] = field(default_factory=list)
    places: int = 1  # files and folders that were searched

    def variable(self, name: str) -> Variable:
        """A label, setting or result of every run, with its unit."""
        return variable(self.runs, name)

    def variables(self) -> list[Variable]:
        """The columns of `labctl.table`."""
        return list(variables(self.runs))

    def named_variables(self, further: Iterable[str] = ()) -> list[Variable]:
        """Those that the conditions name, and `further` ones."""
        names = [*(each.name for each in self.conditions), *further] if self.runs else []
        found = []
        for name in names:
            # The runs that meet `area=` are those that have none.
            with suppress(*(Refused for each in self.conditions if each.name == name)):
                found.append(self.variable(name))
        return list({each.name: each for each in found}.values())

    def in_time_order(self) -> "RunSelection":
        runs = sorted(self.runs, key=lambda run: run.started)
        return replace(self, runs=runs)

    def required(self, purpose: str) -> "RunSelection":
        """Refuses an empty selection, as in "There are no runs to export"."""
        if self.runs:
            return self
        reason = self.left_out[0][1] if self.left_out else "`labctl import` makes runs from files."
        if not self.places:
            reason = "Name their files or folders."
        elif self.conditions:
            reason = f"None meets {' and '.join(map(str, self.conditions))}."
        raise Refused(f"There are no runs to {purpose}. {reason}")

    @overload
    def __getitem__(self, place: int) -> ListedRun: ...
    @overload
    def __getitem__(self, place: slice) -> list[ListedRun]: ...
    def __getitem__(self, place: int | slice) -> ListedRun | list[ListedRun]:
        return self.runs[place]

    def __len__(self) -> int:
        return len(self.runs)


def find(*given: Runs, **equal: object) -> RunSelection:
    """Find stored runs. Give files, folders and conditions such as `"set_voltage_V<-0.9"`.

    `sample="W3"` is short for `"sample=W3"`. With no file or folder, it looks in `runs`.
    """
    equalities = (RunCondition(name, "=", _as_typed(value)) for name, value in equal.items())
    # An empty list, as of runs that were not found, does not stand for every run.
    return search([given, *equalities], default_folder=all(isinstance(each, str) for each in given))


def search(given: Iterable[object], *, default_folder: bool, processes: int = 1) -> RunSelection:
    """Further processes import the main module again, which a user's script may not bear."""
    conditions: list[RunCondition] = []
    places: list[Path | Run | ListedRun] = []
    for each in _flat(given):
        if isinstance(each, RunCondition):
            conditions.append(each)
        elif isinstance(each, str) and not os.path.lexists(each):
            if condition := RunCondition.parse(each):
                conditions.append(condition)
                continue
            # The shells of Windows leave wildcards to the program.
            places += map(Path, sorted(glob.glob(each)) or [each])  # noqa: PTH207
        else:
            places.append(Path(each) if isinstance(each, str) else each)
    if not places and default_folder:
        places = [file_names.RUNS_FOLDER if file_names.RUNS_FOLDER.is_dir() else Path()]
    with_plans = RunCondition("procedure", "=", "plan") in conditions
    runs, left_out = _gather(places, with_plans, processes)
    # Each condition sees all the runs, so that their order does not matter.
    met = [condition.met_by(runs) for condition in conditions if runs]
    chosen = [run for run, *verdicts in zip(runs, *met, strict=True) if all(verdicts)]
    return RunSelection(chosen, list(left_out.items()), conditions, len(places))


def _as_typed(value: object) -> str:
    if isinstance(value, list | tuple | set):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def _flat(given: Iterable[Any]) -> Iterator[Any]:
    for each in given:
        if isinstance(each, str | ListedRun | RunCondition) or hasattr(each, "streams"):
            yield each
        elif isinstance(each, os.PathLike):
            yield Path(each)
        elif hasattr(each, "columns"):  # rows of `labctl.table`
            yield from map(Path, each["file"])
        elif isinstance(each, Iterable):
            yield from _flat(each)
        else:
            raise Refused(f"{each!r} is no run, file, folder or condition.")


def _gather(
    places: "list[Path | Run | ListedRun]", with_plans: bool, processes: int
) -> tuple[list[ListedRun], dict[str, str]]:
    """Each file once. A campaign's own file stands for its folder."""
    runs: dict[object, ListedRun] = {}
    left_out: dict[str, str] = {}
    for place in places:
        if not isinstance(place, Path) or not place.expanduser().is_dir():
            run = _listed(place)
            if run.procedure != "plan" or with_plans:
                # Runs in memory may be different choices of records from one file.
                is_file = isinstance(place, Path)
                runs.setdefault(str(run.path.resolve()) if is_file else id(place), run)
                continue
            place = run.path.parent
        found = _in_folder(place.expanduser(), left_out, with_plans, processes)
        keys = (str(run.path.resolve()) if len(places) > 1 else run.file for run in found)
        runs |= zip(keys, found, strict=True)
    return list(runs.values()), left_out


def _listed(place: "Path | Run | ListedRun") -> ListedRun:
    if isinstance(place, Path):
        if not os.path.lexists(path := place.expanduser()):
            raise Refused(f"There is no file or folder {place}. A condition looks like sample=W3.")
        if isinstance(found := read_afresh(str(path)), Unreadable):
            raise Refused(found.reason)
        return ListedRun(str(path), found)
    if isinstance(place, ListedRun):
        return place
    from labctl.catalogue.describing import describe  # slow to import

    return ListedRun(str(place.path), describe(place), place)


def _in_folder(
    folder: Path, left_out: dict[str, str], with_plans: bool, processes: int
) -> list[ListedRun]:
    def name_of(file: str) -> str:
        return Path(file).relative_to(folder).as_posix()

    runs = []
    final: dict[str, str] = {}  # the file that each of a campaign's run numbers ended in
    for run in runs_under(folder, processes):
        if isinstance(run, Unreadable):
            left_out[name_of(run.file)] = run.reason
        elif run.procedure != "plan" or with_plans:
            runs.append(run)
        else:
            beside = run.file.removesuffix(run.path.name)
            for row in run.results.get("runs", ()):
                if row.get("file"):
                    final[beside + row["file"].split("_")[0]] = beside + row["file"]
                else:
                    cell = f"cell {row['cell']}" if "cell" in row else ""
                    words = name_of(f"{beside}run {row['run']}"), row["device"], cell
                    name = ", ".join(filter(None, (*words, row["procedure"])))
                    left_out[name] = f"{row['status']}: {row['reason']}"
    kept = []
    for run in runs:
        beside, separator, name = run.file.rpartition(os.sep)
        last = final.get(beside + separator + name.split("_")[0], run.file)
        if last != run.file and run.simulated and run.status == "finished":
            again = f"the campaign was cut off, and made this run again as {Path(last).name}"
            left_out[name_of(run.file)] = again
        else:
            kept.append(run)
    return kept
