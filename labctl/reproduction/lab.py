"""What an experiment works with: simulated benches, a folder for its runs, and figures."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import tomli_w

from instruments.bench import Bench
from instruments.core.errors import Aborted, Refused
from labctl.analysis.figures import figure_of
from labctl.benches.connect import open_bench
from labctl.plotting import Axis, Figure, Panel
from labctl.plugins.procedures import find_procedure
from labctl.reproduction.outside_data import OutsideData
from labctl.running.runner import RunHooks, carry_out
from labctl.running.spec import RunSpec
from labctl.running.worker_process import Oversight
from labctl.storage.file_names import stem_of, unused
from labctl.storage.reader import Run

_Size = TypeVar("_Size")
_NO_SPREAD = {"range_spread": 0, "step_spread": 0, "cycle_spread": 0}


class Picture(NamedTuple):
    path: Path
    title: str
    caption: str


class Lab:
    """Once anything has been made smaller, every row that follows counts as reduced."""

    def __init__(
        self, folder: Path, seed: int, quick: bool, data: OutsideData, oversight: Oversight
    ) -> None:
        self.folder = folder
        self.seed = seed
        self.data = data
        self._oversight = oversight
        self.stop = oversight.stop
        self.reductions: list[str] = []
        self._quick = quick
        self._figures: list[tuple[str, str, Callable[[], Figure]]] = []

    def bench(self, name: str) -> Bench:
        """`name` is INSTRUMENT:DEVICE, so no bench file, and no hardware, can be named."""
        return open_bench(f"sim:{name}", self.seed)

    def without_spread(self, preset: str, **parameters: object) -> Path:
        """A preset file for the nominal device."""
        path = self.file(f"nominal-{preset}.toml")
        table = {"extends": preset, "parameters": _NO_SPREAD | parameters}
        path.write_text(tomli_w.dumps(table), encoding="utf-8")
        return path

    def file(self, name: str) -> Path:
        self.folder.mkdir(exist_ok=True)
        return unused(self.folder / name)

    def size(self, full: _Size, quick: _Size, how: str) -> _Size:
        if self._quick and how not in self.reductions:
            self.reductions.append(how)
        return quick if self._quick else full

    def measure(
        self,
        procedure: str,
        bench: Bench | str,
        label: str = "",
        quick: Mapping[str, object] | None = None,
        /,
        **values: object,
    ) -> Run:
        """A named bench has a fresh device. In a quick run, `quick` replaces some values."""
        for name, value in (quick or {}).items():
            values |= self.size({}, {name: value}, f"{name}={value}")
        if self.stop.is_set():
            raise Aborted
        with self.bench(bench) if isinstance(bench, str) else nullcontext(bench) as opened:
            out = self.file(f"{stem_of((procedure, label), 40)}.h5")
            hooks = RunHooks(on_start=self._oversight.follow, stop=self.stop, progress=False)
            run = carry_out(RunSpec(find_procedure(procedure), values, opened, out=out), hooks)
        if run.status != "finished":
            raise Aborted
        return run

    def show(self, run: Run, caption: str = "", streams: tuple[str, ...] = ()) -> None:
        """The run's own figures, or only those of some streams."""
        for plot in run.plots:
            if not streams or plot.stream in streams:
                source = ", ".join(filter(None, (caption, run.path.name)))
                self._figures.append((plot.title, source, partial(figure_of, run, plot)))

    def panel(self, title: str, x: Axis, y: Axis) -> Panel:
        """For a figure that no single run has."""
        panel = Panel(x, y)

        def finished() -> Figure:
            if not panel.marks:
                raise Refused("The experiment ended before this figure had data.")
            return Figure(title, panel, simulated=True)

        self._figures.append((title, "", finished))
        return panel

    def save_figures(self) -> list[Picture]:
        pictures = []
        for title, caption, make in self._figures:
            try:
                figure = make()
            except Refused:  # there is nothing to draw
                continue
            path = self.file(f"{stem_of([title.lower()], 50).strip('-')}.png")
            pictures.append(Picture(figure.save(path), title, caption))
        return pictures
