"""The runs of a folder as a table, with a column for each setting that differs and key result."""

import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from instruments.core.errors import Refused
from labctl.analysis.key_results import key_results_in
from labctl.analysis.wording import origin
from labctl.catalogue.conditions import RunCondition
from labctl.catalogue.index import Unreadable, read_afresh, runs_under
from labctl.catalogue.listed_runs import ListedRun
from labctl.catalogue.variables import variable
from labctl.plotting.axes import spoken
from labctl.services.process import Call, WindowLink

_READING_TIME = 1.0  # seconds between two listings of a folder that is being read
_MOST_SETTINGS = _MOST_RESULTS = 8
_BEFORE_RESULTS = 3  # settings; more would push the results off the screen


class Query(NamedTuple):
    folder: Path
    search: str = ""
    order: str = "Started"  # a column's heading
    descending: bool = True


class ListedColumn(NamedTuple):
    heading: str
    values: list[Any]  # None where a run has none
    unit: str = ""
    group: str = ""  # "setting" or "result"


class Listing(NamedTuple):
    files: list[str]
    columns: list[ListedColumn]
    unfinished: set[str]  # files
    total: int = 0  # in the folder
    is_reading: bool = False  # ask again for more
    mistake: str = ""  # in the search


class Folder:
    """Keeps the runs from one search to the next."""

    def __init__(self, window: WindowLink) -> None:
        self.path: Path | None = None
        self.runs: dict[str, ListedRun] = {}
        self._unread: Iterator[ListedRun | Unreadable] | None = None
        self._unseen: set[str] = set()

    def begin(self, path: Path) -> None:
        if path != self.path:
            self.path, self.runs = path, {}
        self._unread, self._unseen = runs_under(path), set(self.runs)

    def read_on(self) -> bool:
        """Returns whether there is more. Other programs' files are passed over."""
        due = time.monotonic() + _READING_TIME
        for run in self._unread or ():
            if isinstance(run, ListedRun):
                self.runs[run.file] = run
                self._unseen.discard(run.file)
            if time.monotonic() > due:
                return True
        for file in self._unseen:
            self.runs.pop(file, None)
        self.close()
        return False

    def note(self, path: Path) -> None:
        file = str(path := path.resolve())
        is_here = self.path and path.is_relative_to(self.path)
        if is_here and not isinstance(found := read_afresh(file), Unreadable):
            self.runs[file] = ListedRun(file, found)
            self._unseen.discard(file)

    def close(self) -> None:
        self._unread, self._unseen = None, set()


def listing_of(query: Query, afresh: bool, changed: Sequence[Path], call: Call) -> Listing:
    folder = call.keeper(Folder)
    if afresh or folder.path != query.folder:
        folder.begin(query.folder)
    for path in changed:
        folder.note(path)
    is_reading, mistake = folder.read_on(), ""
    try:
        runs = _matching(list(folder.runs.values()), query.search)
    except Refused as refusal:
        runs, mistake = [], str(refusal)
    runs.sort(key=lambda run: run.started, reverse=True)
    facts, settings = list(_facts(runs)), list(_differing(runs))
    results = _results(runs, {each.heading for each in facts + settings})
    first, further = settings[:_BEFORE_RESULTS], settings[_BEFORE_RESULTS:]
    columns = [*facts, *first, *results, *further, *_remarks(runs)]
    order = _order(next((each for each in columns if each.heading == query.order), None), query)
    order = order or list(range(len(runs)))
    return Listing(
        [runs[place].file for place in order],
        [each._replace(values=[each.values[place] for place in order]) for each in columns],
        {run.file for run in runs if run.status not in ("finished", "running")},
        *(len(folder.runs), is_reading, mistake),
    )


def _matching(runs: list[ListedRun], search: str) -> list[ListedRun]:
    """A word is a condition, as for `labctl find`, or else must occur in the run's labels."""
    try:
        words = shlex.split(search.replace("\\", "\\\\"))
    except ValueError:  # a quotation that is still being typed, or an apostrophe
        words = search.split()
    met, text_of = [], cache(_text)
    for word in words if runs else ():
        condition = RunCondition.parse(word)
        met.append(
            condition.met_by(runs) if condition else [word.casefold() in text_of(e) for e in runs]
        )
    return [run for run, *verdicts in zip(runs, *met, strict=True) if all(verdicts)]


def _text(run: ListedRun) -> str:
    about = _started(run), run.procedure, run.status, origin(run.simulated), run.path.name
    return " ".join((*about, *run.labels.values())).casefold()


def _started(run: ListedRun) -> str:
    return run.start_time[:19].replace("T", " ")


def _facts(runs: list[ListedRun]) -> Iterator[ListedColumn]:
    yield ListedColumn("Started", list(map(_started, runs)))
    for name in ("procedure", "sample", "device"):
        yield ListedColumn(name.capitalize(), [run.facts[name] for run in runs])
    yield ListedColumn("Data", [origin(run.simulated) for run in runs])
    if any(run.status != "finished" for run in runs):
        yield ListedColumn("Status", [run.status for run in runs])


def _by_procedure(runs: list[ListedRun]) -> list[list[ListedRun]]:
    """The commonest first."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.procedure].append(run)
    return sorted(groups.values(), key=len, reverse=True)


def _differing(runs: list[ListedRun]) -> Iterator[ListedColumn]:
    """Settings that differ between runs of one procedure, and then labels that do."""
    units: dict[str, str] = {}
    labels: dict[str, None] = {}
    for alike in _by_procedure(runs):
        if alike[0].procedure != "import":  # its settings say how its file was read
            found = _varied([run.settings for run in alike])
            units |= {name: alike[0].setting_units.get(name, "") for name in found}
        labels |= dict.fromkeys(_varied([run.fields for run in alike]))
    for name in [each for each in units if each not in labels][:_MOST_SETTINGS]:
        values = [run.settings.get(name) for run in runs]
        heading = spoken(name).capitalize()
        yield ListedColumn(heading, values, units[name], "setting")
    for name in list(labels)[:_MOST_SETTINGS]:
        label = variable(runs, name)
        heading = f"Position {name.upper()}" if name in ("x", "y") else spoken(name).capitalize()
        yield ListedColumn(heading, label.values, label.unit, "setting")


def _varied(tables: Sequence[dict[str, Any]]) -> list[str]:
    first, varied = tables[0], dict[str, None]()
    for each in tables:
        if each != first:
            names = (*first, *each)
            varied |= {name: None for name in names if each.get(name) != first.get(name)}
    return list(varied)


def _results(runs: list[ListedRun], taken: set[str]) -> Iterator[ListedColumn]:
    """The first result of each procedure is among them, however many the commonest has."""
    headings: dict[str, str] = {}
    firsts: list[str] = []
    for alike in _by_procedure(runs):
        shapes = {tuple(run.results): run.results for run in alike}
        counts = Counter(tuple(run.results) for run in alike).most_common(_MOST_RESULTS)
        own = {each.key: each.name for shape, _ in counts for each in key_results_in(shapes[shape])}
        headings |= own
        firsts += list(own)[:1]
    kept = list(dict.fromkeys([*firsts[: _MOST_RESULTS // 2], *headings]))[:_MOST_RESULTS]
    for key, heading in (each for each in headings.items() if each[0] in kept):
        unit = next((run.result_units[key] for run in runs if key in run.result_units), "")
        values = [run.results.get(key) for run in runs]
        yield ListedColumn(
            heading + " (found)" * (heading in taken),
            values,
            "" if unit == "cycles" else unit,
            "result",
        )


def _remarks(runs: list[ListedRun]) -> Iterator[ListedColumn]:
    for name in ("notes", "operator"):
        if any(values := [run.facts[name] for run in runs]):
            yield ListedColumn(name.capitalize(), values)
    yield ListedColumn("File", [run.path.name for run in runs])


def _order(column: ListedColumn | None, query: Query) -> list[int]:
    """Runs that lack the value come last, whichever way it is sorted."""
    from labctl.comparing.factors import in_order  # slow to import

    if column is None:
        return []
    values = column.values
    if column.heading == "Started":
        return list(range(len(values)))[:: 1 if query.descending else -1]
    known = [place for place, value in enumerate(values) if value not in (None, "")]
    known.sort(key=lambda place: in_order(values[place]), reverse=query.descending)
    return known + [place for place, value in enumerate(values) if value in (None, "")]
