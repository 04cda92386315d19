"""The numbers that stand beside the plots."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from labctl.analysis.key_results import KeyResult

_MOST_NAMED = 3


class ResultSection(NamedTuple):
    title: str
    rows: Sequence[tuple[str, str]]
    is_open: bool = False  # at first


class Findings(NamedTuple):
    heading: str = ""
    key_results: Sequence[KeyResult] = ()
    sections: Sequence[ResultSection] = ()


def by_reason(left_out: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """What was left out and why, with each reason once."""
    names: dict[str, list[str]] = {}
    for name, reason in dict.fromkeys(left_out):
        names.setdefault(reason, []).append(name)
    return [
        (
            "; ".join(own[:_MOST_NAMED])
            + f" and {len(own[_MOST_NAMED:]):,} more" * bool(own[_MOST_NAMED:]),
            reason,
        )
        for reason, own in names.items()
    ]
