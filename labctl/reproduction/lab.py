"""What an experiment works with: simulated benches, a folder for its runs, and figures."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import tomli_w
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from instruments.bench import Bench
from instruments.core.errors import Aborted, Refused
from labctl.benches.connect import open_bench
from labctl.plugins.procedures import find_procedure
from labctl.reports.figures import draw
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
                self._figures.append((plot.title, source, partial(draw, run, plot)))

    def axes(self, title: str, x: str, y: str, **settings: Any) -> Axes:
        """For a figure that no single run has."""
        figure = Figure(figsize=(4.8, 3.6), layout="constrained")
        figure.suptitle(f"{title} (simulated)", fontsize=10)
        axes = figure.subplots()
        axes.set(xlabel=x, ylabel=y, **settings)
        axes.grid(alpha=0.3)

        def finished() -> Figure:
            if not axes.has_data():
                raise Refused("The experiment ended before this figure had data.")
            if axes.get_legend_handles_labels()[0]:
                axes.legend(fontsize=8)
            return figure

        self._figures.append((title, "", finished))
        return axes

    def save_figures(self) -> list[Picture]:
        pictures = []
        for title, caption, make in self._figures:
            try:
                figure = make()
            except Refused:  # there is nothing to draw
                continue
            for axes in figure.axes:  # labels between decades would overlap
                axes.tick_params("x", which="minor", labelbottom=False)
            path = self.file(f"{stem_of([title.lower()], 50).strip('-')}.png")
            figure.savefig(path, dpi=140)
            pictures.append(Picture(path, title, caption))
        return pictures
