"""The numbers that stand beside the plots."""

from collections.abc import Sequence
from typing import NamedTuple

from labctl.analysis.key_results import KeyResult


class Section(NamedTuple):
    title: str
    rows: Sequence[tuple[str, str]]
    is_open: bool = False  # at first


class Findings(NamedTuple):
    heading: str = ""
    key_results: Sequence[KeyResult] = ()
    sections: Sequence[Section] = ()
