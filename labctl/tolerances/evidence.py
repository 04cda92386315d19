"""The figure and the table of a study."""

from collections.abc import Sequence

import numpy as np

from instruments.core.roles import Floats
from labctl.comparing.drawings import listed
from labctl.plotting import Axis, Figure, Panel
from labctl.tolerances.imperfections import NEGLIGIBLE
from labctl.tolerances.search import Need, Tolerance

_CLOSE = 2.0  # standard errors
_DEEPEST = 12.0  # points below the accuracy to keep, beyond which a panel is cut off

HEADINGS = "imperfection", "cost (points)", "yours", "needed", "verdict", "what the level is"
FOOTNOTE = "* This cost is within the seeds' spread, so its place in the order means nothing."


def conclusion(
    findings: Sequence[Tolerance], yours: Floats, improved: Floats | None, wanted: float
) -> str:
    """The answer, in a few sentences. `improved` scores the needed levels on new seeds."""
    mean, error = yours.mean(), standard_error(yours)
    verdict = "good enough" if mean >= wanted else "not good enough"
    said = f"This device is {verdict}: it reaches {100 * mean:.1f} %, "
    said += f"and {100 * wanted:g} % is wanted."
    if abs(mean - wanted) < _CLOSE * error:
        said += " That gap is within the seeds' spread. To be surer, give more seeds."
    if any(each.need == Need.UNKNOWN for each in findings):
        said += " It misses even with every imperfection taken away. Choose a lower accuracy."
    elif lower := [each for each in findings if each.need == Need.LOWER]:
        steps = (
            f"{e.imperfection.name} from {_level_text(e, e.yours)} to {_level_text(e, e.needed)}"
            for e in lower
        )
        assert improved is not None
        changes, checked = listed(list(steps)), f"{100 * improved.mean():.1f} % on new seeds"
        if improved.mean() + standard_error(improved) >= wanted:
            said += f" To reach the accuracy, take {changes}. That gave {checked}."
        else:
            said += f" Taking {changes} is not quite enough: it gave {checked}."
            said += " For firmer levels, give more seeds."
    elif findings and (worst := findings[0]).cost.is_clear and worst.cost.gain > 0:
        said += f" It loses most to {worst.imperfection.name}: {100 * worst.cost.gain:.1f} points."
    return said


def standard_error(scores: Floats) -> float:
    return float(scores.std(ddof=1) / np.sqrt(len(scores)))


def table_row(finding: Tolerance) -> list[str]:
    each, cost = finding.imperfection, finding.cost
    said = f"{100 * cost.gain:.2f} ± {100 * cost.margin:.2f}"
    said += "" if cost.is_clear else " *"
    bound = "≥" if each.in_bits else "≤"
    needed = f"{bound} {_level_text(finding, finding.needed)}"
    if finding.need == Need.ANY:
        needed = f"met even at {_level_text(finding, finding.needed)}"
    needed = "none found" if finding.need == Need.UNKNOWN else needed
    return [
        each.name,
        said,
        _level_text(finding, finding.yours),
        needed,
        finding.need,
        each.meaning,
    ]


def _level_text(finding: Tolerance, level: float) -> str:
    each = finding.imperfection
    level *= level > NEGLIGIBLE
    return f"{float(f'{each.shown(level):.2g}'):g} {each.unit}"


def study_figure(title: str, findings: Sequence[Tolerance]) -> Figure:
    """The ranking, and a panel for each imperfection that has a limit."""
    improves = any(each.need == Need.LOWER for each in findings)
    limited = [each for each in findings if each.need in (Need.LOWER, Need.ENOUGH)]
    searched = [_tolerance(each, improves) for each in limited]
    return Figure(title, _ranking(findings), *searched, simulated=True)


def _ranking(findings: Sequence[Tolerance]) -> Panel:
    rising = findings[::-1]
    names = tuple(each.imperfection.name for each in rising)
    panel = Panel(
        Axis("points gained without it (95 % interval)"),
        Axis("", names=names, limits=(-0.6, len(names) - 0.4)),
        "Costs (hollow: not clear of 0)",
    ).vertical(0, role="background")
    for place, each in enumerate(rising):
        gain, margin = 100 * np.array(each.cost)
        panel.steps([gain - margin, gain + margin], [place], colour=0)
        panel.points(gain, place, colour=0, hollow=not each.cost.is_clear)
    return panel


def _tolerance(finding: Tolerance, device_improves: bool) -> Panel:
    each = finding.imperfection
    levels = sorted(level for level in finding.tried if level > NEGLIGIBLE)
    x, scores = list(map(each.shown, levels)), 100 * np.array([finding.tried[v] for v in levels])
    across = Axis(f"{each.name} ({each.unit})", log=not each.in_bits, whole=each.in_bits)
    kept = 100 * finding.kept_accuracy
    limits = (
        (kept - _DEEPEST, max(scores.max(), kept) + 1) if scores.min() < kept - _DEEPEST else None
    )
    title = f"{each.name}: {finding.need}"
    title += "\n(in the improved device)" * (device_improves and finding.need == Need.ENOUGH)
    panel = Panel(across, Axis("accuracy (%)", limits=limits), title)
    panel.horizontal(kept, role="background")
    means = scores.mean(axis=1)
    panel.line(x, means, colour=0)
    panel.points(x, means, colour=0, between=(scores.min(axis=1), scores.max(axis=1)))
    marks = {finding.needed: "needed"}
    marks[finding.yours] = "yours = needed" if finding.yours in marks else "yours"
    for level, label in marks.items():
        if level > NEGLIGIBLE:
            panel.marker(each.shown(level), 100 * finding.tried[level].mean(), label)
    return panel
