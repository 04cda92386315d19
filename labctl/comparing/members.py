"""The runs of a comparison, each of one device, and those that are left out of it."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import PurePosixPath, PureWindowsPath

from instruments.core.errors import Refused
from labctl.analysis.default_analyses import usual_analyses
from labctl.catalogue.listed_runs import ListedRun
from labctl.comparing.observations import Observed, observe
from labctl.importers.devices import each_device
from labctl.storage.reader import Run

LeftOut = list[tuple[str, str]]
"""Names, each with the reason."""

_COMPARED_ROWS = 10_000
_LIKE_A_PROCEDURE = ("switching", "fatigue", "retention", "endurance", "pv-loop")


@dataclass(eq=False)
class Member:
    """One device's run. Its readings stay on disk, so that thousands of runs fit in memory."""

    listed: ListedRun
    name: str  # the file's
    device: str
    test: str  # the procedure, or the one that an imported run is like
    part: int | None = None  # which device, of an imported file that holds several

    @property
    def identity(self) -> tuple[bool, str, str]:
        """The same for every run of one device."""
        return self.listed.simulated, self.listed.sample, self.device

    @property
    def observed(self) -> Observed:
        return self._examined[0]

    def load(self) -> Run:
        run = self.listed.load()
        return run if self.part is None else each_device(run)[self.part]

    @cached_property
    def _examined(self) -> tuple[Observed, bytes]:
        run = self.load()
        return observe(run, self.test, self.listed.area), _fingerprint(run)


def named(runs: Sequence[ListedRun]) -> list[tuple[str, ListedRun]]:
    """A name is the file's, with as much of its folder as tells it from the others."""
    paths = [run.path.resolve().parts for run in runs]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    common = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return [("/".join(parts[common:]), run) for parts, run in zip(paths, runs, strict=True)]


def members_by_test(runs: Sequence[ListedRun], left_out: LeftOut) -> dict[str, list[Member]]:
    """Each run without a device label is another device, and so is each cell of an array."""
    found = defaultdict(list)
    # By name and seed, which stay the same when a folder is moved to another computer.
    continued = {
        (PureWindowsPath(run.facts["parent"]).name, run.load().seed)
        for run in runs
        if run.facts["parent"]
    }
    for name, run in named(runs):
        if continued and run.status != "finished" and (run.path.name, run.load().seed) in continued:
            left_out.append((name, "a later run continues it"))
            continue
        device = run.device or str(PurePosixPath(name).with_suffix(""))
        if (cell := run.settings.get("cell")) is not None and "cell " not in device:
            device += f" cell {cell}"
        members = [Member(run, name, device, run.procedure)]
        if run.procedure == "import":
            parts = each_device(run.load())
            members = [Member(run, name, e.device, _test_of(e), n) for n, e in enumerate(parts)]
            members = members if len(parts) > 1 else [Member(run, name, device, members[0].test)]
        for member in members:
            found[member.test].append(member)
    return dict(found)


def _test_of(imported: Run) -> str:
    for analysis in usual_analyses(imported)[:1]:
        if analysis in _LIKE_A_PROCEDURE:
            return "iv" if analysis == "switching" else analysis
    title = imported.plots[0].title.partition(",")[0].lower() if imported.plots else ""
    return f"imported {title}".strip()


def distinct(members: Sequence[Member], left_out: LeftOut) -> list[Member]:
    """Without copies of a run, files that were imported twice, and files that cannot be read."""
    seen: dict[object, Member] = {}
    for member in members:
        listed = member.listed
        try:
            labels = listed.sample, listed.device, listed.temperature, repr(listed.fields)
            key = (
                member._examined[1],
                labels,
                repr(listed.settings) * (listed.procedure != "import"),
            )
        except Refused as refusal:
            left_out.append((member.name, str(refusal)))
            continue
        if (first := seen.setdefault(key, member)) is not member:
            left_out.append((member.name, f"it holds the same readings as {first.name}"))
    return list(seen.values())


def _fingerprint(run: Run) -> bytes:
    digest = hashlib.sha256()
    for stream in run.streams.values():
        for name in stream:
            values = stream.read(name, slice(None, None, stream.rows // _COMPARED_ROWS + 1))
            digest.update(b"" if values.dtype == object else values.tobytes())
    return digest.digest()
