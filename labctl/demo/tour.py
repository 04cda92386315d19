"""Measures a simulated cell, fits its twin, and programs and trains an array of twins."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from labctl.analysis.core.registry import result_of
from labctl.analysis.core.results import SHARE
from labctl.analysis.figures import figure_of
from labctl.demo import answers
from labctl.plotting import Axis, Figure, Panel
from labctl.reports.html import data_url, png_url
from labctl.running.assignments import parse_assignments
from labctl.running.runner import run
from labctl.storage.drafts import write_text
from labctl.storage.file_names import unused
from labctl.storage.reader import Run
from labctl.twins.fitting import fit

_CELL = "sim:b1500:rram"
_STATES, _BAKE = ("set", "reset"), "temperature=85 duration=1d points=21"
# A network that trains in seconds. Its settings were chosen on held-back training images.
_NETWORK = "crop=3 side=14 hidden=256,96 passes=2"
_TRAINING = "batch=128 learning_rate=1 weight_scale=8 kl_weight=0.0002 compare=false"


class TourStep(NamedTuple):
    question: str
    answer: answers.Answer
    commands: list[str]  # that repeat it in the demo's folder
    images: list[str]  # as data URLs


class Demo(NamedTuple):
    steps: list[TourStep]
    report: Path


class _Tour:
    """Keeps each question with the commands that were run for it, and with its answer."""

    def __init__(self, folder: Path, seed: int, announce: Callable[[str], None]) -> None:
        self.steps: list[TourStep] = []
        self._folder, self._seed, self._announce = folder, seed, announce

    def ask(self, question: str) -> None:
        self._announce(question)
        self._question, self._commands = question, list[str]()

    def run(self, words: str, name: str, twin: Path | None = None) -> Run:
        """Do what `labctl WORDS` does, on the cell or else on an array of its `twin`."""
        _, procedure, *settings = words.split()
        opened, shown = (f"sim:array:{twin}", f"sim:array:{twin.name}") if twin else (_CELL, _CELL)
        self._commands.append(f"labctl {words} --bench {shown} --seed {self._seed}")
        values: dict[str, Any] = parse_assignments(settings)
        out = unused(self._folder / f"{name}.h5")
        return run(procedure, opened, out=out, seed=self._seed, **values)

    def fit(self, *runs: Run) -> dict[str, Any]:
        files = " ".join(each.path.name for each in runs)
        self._commands.append(f"labctl fit pulse-response {files} --out my-twin.toml")
        return fit("pulse-response", runs, unused(self._folder / "twin.toml"))

    def answer(self, answer: answers.Answer, *evidence: Figure | Path | None) -> None:
        images = [_image(each) for each in evidence if each]
        self.steps.append(TourStep(self._question, answer, self._commands, images))


def run_demo(folder: Path, seed: int, epochs: int, announce: Callable[[str], None]) -> Demo:
    """Writes each run, the twin and a report into `folder`. `announce` is told each question."""
    tour = _Tour(folder, seed, announce)

    tour.ask("Does the cell switch?")
    loops = tour.run("run iv cycles=5 points=61", "iv")
    tour.answer(answers.switching(loops), result_of(loops, "switching").figure)

    tour.ask("Can it hold analogue states?")
    pulses = tour.run("run pulse cycles=4", "pulse")
    tour.answer(answers.states(pulses), result_of(pulses, "nonlinearity").figure)

    tour.ask("Do its states last?")
    on, off = (tour.run(f"run retention state={s} {_BAKE}", f"retention-{s}") for s in _STATES)
    tour.answer(answers.retention(on, off), _retention_figure(on, off))

    tour.ask("Can a model copy it?")
    fitted = tour.fit(pulses, on, off)
    tour.answer(answers.twin(fitted), Path(fitted["overlay"]))
    twin = Path(fitted["file"])

    tour.ask("Can an array be programmed?")
    written = tour.run("run program cells=8192", "program", twin)
    tour.answer(answers.programming(written), _plot(written, "cells"))

    tour.ask("Can a network learn in it?")
    training = f"train bayesnn epochs={epochs} {_NETWORK} {_TRAINING}"
    trained = tour.run(training, "bayesnn", twin)
    control = tour.run(f"{training} placement=software", "bayesnn-in-software", twin)
    evidence = _learning_figure(trained, control), _plot(trained, "predictions")
    tour.answer(answers.learning(trained, control), *evidence)

    pages = jinja2.Environment(loader=jinja2.PackageLoader("labctl.demo", ""), autoescape=True)
    page = pages.get_template("report.html").render(steps=tour.steps, twin=twin.name)
    return Demo(tour.steps, write_text(unused(folder / "report.html"), page))


def _plot(done: Run, stream: str) -> Figure:
    return figure_of(done, next(each for each in done.plots if each.stream == stream))


def _learning_figure(trained: Run, control: Run) -> Figure:
    panel = Panel(Axis("epoch", whole=True), Axis("accuracy on held-back images", SHARE))
    for colour, (label, each) in enumerate((("in the cells", trained), ("in software", control))):
        x, y = (each.streams["epochs"][name] for name in ("epoch", "validation_accuracy"))
        panel.line(x, y, colour=colour).points(x, y, label, colour=colour)
    return Figure("Learning", panel, simulated=True)


def _retention_figure(on: Run, off: Run) -> Figure:
    panel = Panel(Axis("time after programming", "s", log=True), Axis("conductance", "S", log=True))
    for label, each in (("set (LRS)", on), ("reset (HRS)", off)):
        reads = each.streams["retention"]
        panel.points(reads["time"], reads["conductance"], label)
    return Figure(f"Retention at {on.summary['temperature_degC']:.0f} °C", panel, simulated=True)


def _image(evidence: Figure | Path) -> str:
    return data_url(evidence) if isinstance(evidence, Figure) else png_url(evidence)
