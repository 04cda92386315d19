"""The figure that compares the chosen runs, and what else could be drawn of them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

from instruments.core.errors import Aborted, Refused
from labctl.plotting import Figure
from labctl.services.process import Call, WindowLink
from labctl.services.viewing.findings import Findings, ResultSection, by_reason

if TYPE_CHECKING:  # the window needs only this module's names, and these are slow to import
    from labctl.comparing.members import LeftOut, Member

_MOST_LISTED = 20
_MOST_NAMED = 8  # runs that differ in nothing


class Request(NamedTuple):
    """Whatever is empty gets chosen from the runs."""

    kind: str = ""
    x: str = ""
    y: str = ""
    by: str = ""
    panels: str = ""
    pool: str = ""


class Compared(NamedTuple):
    figure: Figure | None
    problem: str
    findings: Findings
    choices: dict[str, dict[str, str]]  # for each part of a request: words, by name


def compared(paths: Sequence[Path], request: Request, call: Call) -> Compared:
    """Of runs of several procedures, it takes the commonest."""
    from labctl.comparing.comparisons import FigureRequest, compare_members
    from labctl.reports.findings import GroupFinding

    members, absent = call.keeper(_LatestMembers).of(paths, call.stop)
    finding, left_out = GroupFinding(members), list(absent)
    is_one_device = len({each.identity for each in members}) == 1
    if is_one_device and not finding.grouping.factors and 1 < len(members) <= _MOST_NAMED:
        request = request._replace(by=request.by or "file")
    kind, x, *others = request
    y, by, panels, pool = ((each,) * bool(each) for each in others)
    figure, problem = None, ""
    try:
        wanted = FigureRequest((kind,) * bool(kind), x, y, by, panels, pool)
        figure = compare_members(members, wanted, left_out).figure
    except Refused as refusal:
        problem = str(refusal).replace("`labctl label`", "The Labels button")
    sections = [
        *(
            ResultSection(
                f"Medians{f': {row.label}' * bool(row.label)}",
                [*((name, each.median) for name, each in row.results.items()), ("", row.support)],
                place < 2,
            )
            for place, row in enumerate(finding.key_rows[:_MOST_LISTED])
            if row.results
        ),
        ResultSection("Left out", by_reason(left_out)[:_MOST_LISTED], True),
        ResultSection("Caption", [("", figure.caption)] if figure else []),
        ResultSection("Shared settings", finding.settings),
    ]
    opening = finding.opening + " Some are left out: see below." * bool(left_out)
    return Compared(figure, problem, Findings(opening, (), sections), _choices(members))


class _LatestMembers:
    """Kept, so that another figure of the same runs analyses none of them again."""

    def __init__(self, window: WindowLink) -> None:
        self._kept: dict[object, tuple[list[Member], LeftOut]] = {}

    def of(self, paths: Sequence[Path], stop: Event) -> "tuple[list[Member], LeftOut]":
        files = tuple((path, path.exists() and path.stat().st_mtime_ns) for path in paths)
        self._kept = {files: self._kept.get(files) or _members(paths, stop)}
        return self._kept[files]

    def close(self) -> None:
        self._kept = {}


def _members(paths: Sequence[Path], stop: Event) -> "tuple[list[Member], LeftOut]":
    from labctl.catalogue.selecting import find
    from labctl.comparing.members import distinct, members_by_test
    from labctl.comparing.series import counted

    runs = find(paths).required("compare").in_time_order()
    left_out = list(runs.left_out)
    by_test = members_by_test(runs, left_out)
    test, *others = sorted(by_test, key=lambda each: -len(by_test[each]))
    for other in others:
        left_out.append(
            (f"{counted(len(by_test[other]), 'run')} of {other}", f"only {test} is drawn")
        )
    for member in by_test[test]:  # thousands take a minute, and other runs may be chosen meanwhile
        if stop.is_set():
            raise Aborted("The comparison is no longer wanted.")
        with suppress(Refused):
            _ = member.observed
    if not (members := distinct(by_test[test], left_out)):
        raise Refused(f"There are no runs to compare. {left_out[-1][1]}")
    return members, left_out


def _choices(members: "list[Member]") -> dict[str, dict[str, str]]:
    from labctl.comparing.factors import ORIGIN, conditions_of
    from labctl.comparing.overlays import columns_of
    from labctl.comparing.result_names import PAIRS, key_results, results_in
    from labctl.comparing.series import words_for

    varied = [each.name for each in conditions_of(members) if len(each.levels(members)) > 1]
    results = [*key_results(members), *results_in(members)]
    columns = sorted(columns_of(members[0].load()) - {"status"})
    density = ["current_density"] * (members[0].test == "iv" and bool(members[0].listed.area))
    names = {
        "x": [*varied, "device", *columns, *results],
        "y": [
            *(both for both, one in PAIRS.items() if one in results),
            *results,
            *density,
            *columns,
        ],
        "by": [*varied, "device", "file"],
        "panels": [*varied, "device"],
        "pool": [each for each in varied if each != ORIGIN],
    }
    return {part: {name: words_for(name) for name in each} for part, each in names.items()}
