"""Checks an edited bench file, and saves it only if it could be used."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from instruments.core.errors import Refused
from labctl.benches.bench_file import BenchSpec, parse_bench
from labctl.benches.setting_up.draft import BenchDraft
from labctl.benches.setting_up.entries import (
    all_entries,
    limit_entries,
    limited_terminals,
    step_entry,
)
from labctl.benches.toml_files import read_text, save_text

_PLAINER = {
    "pulses: give series_resistor, series_transistor = true or unlimited_current = true": (
        "say what limits the current of pulses, under Wiring"
    ),
    "voltage must be [lowest, highest], with 0 V between them": (
        "0 V must lie between the lowest voltage and the highest"
    ),
    "Input should be": "it must be",
    "'' is not a number": "it is missing",
}


class Review(NamedTuple):
    spec: BenchSpec
    advice: list[str]  # about what is allowed, but would make runs fail


def review(path: Path, text: str) -> Review:
    """The bench that this text would be if it were saved at `path`. Nothing is opened."""
    draft = BenchDraft(path, text, None)
    draft.label_emulators()
    try:
        spec = parse_bench(draft.text, str(path))
    except Refused as refusal:
        raise Refused(next_to_give(draft) or _plainly(str(refusal), draft)) from None
    return Review(spec, list(_advice_on(spec)))


def save(path: Path, text: str, stored: str | None) -> Review:
    """`stored` is the text that the file had when it was opened, or None for a new file."""
    reviewed, target = review(path, text), path.resolve()
    replaces = stored is not None and target.exists()
    if replaces and read_text(target) != stored:
        raise Refused(
            f"Another program has changed {path.name} since it was opened here. Use Save as to "
            "keep both, or open it again."
        )
    if not (replaces and reviewed.spec.layout.text == stored):
        save_text(target, reviewed.spec.layout.text, replace=replaces)
    return reviewed


def next_to_give(draft: BenchDraft) -> str:
    """The first thing that every bench needs and this one lacks, if any."""
    if not draft.is_toml or draft.get("bulk_array"):
        return ""
    if not draft.instruments():
        return "Add an analyser or a source meter, under Instruments."
    takes_presets_limits = draft.get("simulated") and not draft.get("device")
    for terminal in () if takes_presets_limits else limited_terminals(draft):
        for entry in limit_entries(terminal):
            if not entry.text_in(draft):
                return f"State the {entry.caption[0].lower()}{entry.caption[1:]}, under Device."
    return ""


def _plainly(problem: str, draft: BenchDraft) -> str:
    """With each value called what the form calls it."""
    for entry in all_entries(draft):
        if mistake := entry.mistake_in(entry.text_in(draft)):
            return f"{entry.caption}: {mistake}"
        problem = re.sub(rf"{re.escape(entry.key)}(?![\w.])", entry.caption, problem, count=1)
    problem = problem.replace(f"In {draft.path}, ", "").replace(str(draft.path), draft.path.name)
    problem = re.sub(r"device\.limits\.([\w-]+):", r"Limits of '\1':", problem)
    for words, plainer in _PLAINER.items():
        problem = problem.replace(words, plainer)
    return problem if problem.startswith(draft.path.name) else problem[0].upper() + problem[1:]


def _advice_on(spec: BenchSpec) -> Iterator[str]:
    layout, profile = spec.layout, spec.layout.profile
    for name in filter(None, (profile.drive, profile.reference, profile.gate)):
        wired = layout.terminals.get(name)
        if wired and not (wired.has_source or wired.ground):
            yield f"'{name}' is not wired to anything."
    if layout.protection is None and any(each.pulser for each in layout.terminals.values()):
        yield "Pulses are refused until you say what limits their current, under Wiring."
    if profile.read.voltage is None or profile.read.compliance is None:
        yield "Most measurements need a read voltage and compliance, under Device."
    for step in ("read", "set", "reset"):
        for key in ("voltage", "amplitude", "compliance"):
            limits = profile.limits_of(profile.drive if step == "read" else profile.pulse_terminal)
            if key == "compliance":
                low, high = 0.0, profile.limits_of(profile.drive).current
            else:
                low, high = limits.voltage
            if not low <= (value := profile.get(f"{step}.{key}") or 0.0) <= high:
                entry = step_entry(step, key)
                yield f"{entry.caption}, {entry.text_of(value)}, is beyond the limits."
