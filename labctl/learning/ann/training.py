"""`labctl train ann`."""

import math
import time
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import ArrayPulses, Request
from instruments.core.roles import Singles
from labctl.learning.ann.drains import drain_currents, drain_sweep, summed_currents
from labctl.learning.ann.letters import BITMAPS, letters
from labctl.learning.ann.slow_cells import NOMINAL_STEP, SlowCells, read_all
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.data.datasets import Examples
from labctl.learning.rules.choosing import find_rule, rule_parameter
from labctl.learning.softmax import share_right, softmax_errors
from labctl.learning.weights.banks import SoftwareBank
from labctl.learning.weights.matrix import WeightMatrix
from labctl.learning.weights.placement import cells_per_weight
from procedures.arrays.write_verify import NominalPulses
from procedures.framework.parameters import Choice, Count, Flag, Quantities, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.procedure import Procedure
from procedures.framework.streams import INDEX, NUMBER, TIME, Column, Plot

_SHAPE = 9, 3
_CELLS = math.prod(_SHAPE)
_TRAIN_IMAGES, _TEST_IMAGES = 9999, 999
_SCALE = 0.3  # the largest weight; a steeper softmax overreacts to the spread of single pulses
_FINAL_NOISES = np.linspace(0, 1, 11)
_READ_BACK, _DRAINS = "read-back", "drains"
_MAP_PLOT = Plot("Character map", "characters", "letter", ("pixels",), "images", log_y=True)


class Ann(Procedure):
    """A 9 × 3 network of synaptic transistors, trained in situ to tell z, v and n apart.

    A weight is one cell. An epoch gives each cell at most one of the profile's pulses, waits, and
    reads the array once. Images are drain voltages. They are scored on the read-back conductances,
    or with images=drains on the currents that those voltages really drive.
    """

    name: ClassVar[str] = "ann"
    presentation = Presentation(
        "Letter classifier (ANN)",
        "Training",
        common=("epochs", "batch", "noise", "rule"),
        applies={"character_map=true": ("map_amplitude", "map_width", "map_pulses")},
    )
    resumes_after_pulses = True
    default_bench = "sim:b1500-9x3:transistor"
    roles = ("array",)
    streams: ClassVar = {
        "epochs": {
            "epoch": INDEX,
            "time": TIME,
            "noise": NUMBER,
            "accuracy": NUMBER,
            "software_accuracy": NUMBER,
            "conductance_ratio": NUMBER,
        },
        "maps": {"epoch": INDEX, "pulsed": INDEX, "map": Column("S", "f4", _SHAPE)},
        "outputs": {"epoch": INDEX, "z_current": Column("A", shape=_SHAPE[1:])},
        "settled": {"weights": Column("S", "f4", _SHAPE)},
        "noisy": {"noise": NUMBER, "accuracy": NUMBER, "software_accuracy": NUMBER},
        "characters": {"letter": INDEX, "pixels": Column("S", "f4", (3, 3))},
    }
    plots = (
        Plot("Accuracy", "epochs", "epoch", ("accuracy",), split="noise"),
        Plot("Accuracy at the end", "noisy", "noise", ("accuracy", "software_accuracy")),
        Plot(
            "Accuracy against ΔG",
            "epochs",
            "conductance_ratio",
            ("accuracy",),
            log_x=True,
            split="noise",
        ),
        Plot("Summed currents for a clean z", "outputs", "epoch", ("z_current",)),
        Plot("Conductances", "maps", "epoch", ("map",), "images"),
    )

    epochs = Count("Rounds of pulses, each followed by one read", 30, minimum=0, maximum=10000)
    batch = Count("Training images that decide an epoch's pulses", 9999, maximum=_TRAIN_IMAGES)
    noise = Quantity("Noise σ of the training and test images", "", 0.4, minimum=0, maximum=1)
    test_noises = Quantities(
        "Values of σ scored at each epoch", "", (0, 0.2, 0.4, 0.6, 0.8), minimum=0, maximum=1
    )
    learning_rate = Quantity(
        "Pulses that the steepest weight earns in an epoch; it gets one at most",
        "",
        3,
        positive=True,
        maximum=100,
    )
    rule = rule_parameter()
    images = Choice("What test images are applied to", (_READ_BACK, _DRAINS), _READ_BACK)
    wait = Quantity("Time from an epoch's last pulse to its read", "s", "10 s", minimum=0)
    settle = Quantity(
        "Time before the read that is scored at the end, and before the character map's",
        "s",
        "10 s",
        minimum=0,
    )
    character_map = Flag("At the end, write the letters over the trained weights", False)
    map_amplitude = Quantity("Height of the character map's pulses", "V", "10 V")
    map_width = Quantity("Width of the character map's pulses", "s", "50 ms", positive=True)
    map_pulses = Count("How many each black pixel gets", 3, maximum=1000)

    def declare_plots(self) -> tuple[Plot, ...]:
        return self.plots + ((_MAP_PLOT,) if self.character_map else ())

    def plan(self) -> Iterable[Request]:
        bench, profile = self.bench, self.bench.profile
        if bench.array.size < (cells := _CELLS * cells_per_weight(self.rule, signed=False)):
            raise Refused(
                f"ann needs {cells} cells, and the bench '{bench.name}' has {bench.array.size}. "
                f"Use one with a 9 × 3 array, such as {self.default_bench}."
            )
        profile.need("conductance")
        yield from NominalPulses.of(profile).requests(profile)
        if self.images == _DRAINS:
            if not bench.has("smu"):
                raise Refused(
                    f"images=drains needs SMUs. Use a bench such as {self.default_bench}."
                )
            yield drain_sweep(bench)
        if self.character_map:
            pulses = self.map_amplitude, self.map_width, self.map_pulses
            yield ArrayPulses(profile.pulse_terminal, *pulses)
        else:
            self.refuse_unused("character_map is false", "map_amplitude", "map_width", "map_pulses")

    def acquire(self) -> None:
        self._build(self.resumption.state if self.resumption else {})
        while self._epoch < self.epochs:
            self.progress(self._epoch / self.epochs, f"epoch {self._epoch + 1} of {self.epochs}")
            self._train()
            self._record_epoch()
        self._test()
        if self.character_map:
            self._write_characters()

    def _build(self, saved: State) -> None:
        # A new generator follows from the seed alone, so a resumed run has the same images.
        rng = self.bench.new_rng()
        self._images = letters(_TRAIN_IMAGES, self.noise, rng)
        self._test_seed = int(rng.integers(2**63))
        self._cells = SlowCells(self.bench, _CELLS, self.wait, find_rule(self.rule), rng)
        self._numbers = SoftwareBank(_CELLS, signed=False)
        self._in_situ, self._software = (
            WeightMatrix(bank, 0, _SHAPE, _SCALE, None) for bank in (self._cells, self._numbers)
        )
        self._epoch, self._seconds = int(saved.get("epoch", 0)), float(saved.get("seconds", 0))
        self._ending = {name: saved[name] for name in ("settled", "currents") if name in saved}
        self._untrained = saved.get("untrained", np.full(2, np.nan))  # labctl 0.2 did not keep it
        if saved:
            self.start_time -= float(saved["elapsed"])
            self._cells.restore(part_of(saved, "cells"))
            self._cells.given[:] = saved["given"]
            self._numbers.restore(part_of(saved, "numbers"))
        else:
            self._cells.reread()
            self._numbers.program(self._cells.levels[:_CELLS])
            self._pulsed = 0
            self._record_epoch()

    def _train(self) -> None:
        batch = self._images.take(self.rng.choice(_TRAIN_IMAGES, self.batch, replace=False))
        self._software.change(self._wanted_change(self._software, batch))
        self._numbers.apply()
        began = time.perf_counter()
        self._in_situ.change(self._wanted_change(self._in_situ, batch))
        self._pulsed = self._cells.apply()
        self._seconds += time.perf_counter() - began
        self._epoch += 1

    def _wanted_change(self, matrix: WeightMatrix, batch: Examples) -> Singles:
        """Down the gradient, which is scaled so that learning does not slow as the loss falls."""
        slope = batch.inputs.T @ softmax_errors(matrix.multiply(batch.inputs), batch.labels)
        slope[(slope > 0) & (matrix.read_back < NOMINAL_STEP / 2)] = 0  # it can go no lower
        steepest = max(float(np.abs(slope).max()), 1e-30)
        return slope * np.float32(-self.learning_rate * NOMINAL_STEP * _SCALE / steepest)

    def _responses(self, conductances: Singles) -> Singles:
        """What images are scored on: these conductances, or the drains' currents now."""
        return drain_currents(self.bench, _SHAPE) if self.images == _DRAINS else conductances

    def _outputs(self, volts: Singles, responses: Singles) -> Singles:
        return summed_currents(volts, responses) if self.images == _DRAINS else volts @ responses

    def _scores(self, responses: Singles, noises: Iterable[float]) -> dict[str, list[float]]:
        in_cells, in_software = [], []
        for noise in noises:  # one set of images at a time, however long the list
            test = letters(_TEST_IMAGES, noise, np.random.default_rng(self._test_seed))
            in_cells.append(share_right(self._outputs(test.inputs, responses), test.labels))
            in_software.append(share_right(test.inputs @ self._software.values(), test.labels))
        return {"accuracy": in_cells, "software_accuracy": in_software}

    def _conductance_ratio(self, conductances: Singles) -> float:
        """The paper's ΔG: the mean of the potentiated cells over that of the others."""
        cells, raised = conductances.ravel(), self._cells.given[:_CELLS] > 0
        if not raised.any():
            return 1.0
        return math.nan if raised.all() else float(cells[raised].mean() / cells[~raised].mean())

    def _record_epoch(self) -> None:
        epoch, cells = self._epoch, self._in_situ.conductances()
        responses = self._responses(cells)
        if not epoch:  # cells as they are made can tell three letters apart by luck
            self._untrained = np.array(self._scores(responses, (self.noise, 0))["accuracy"])
        self.record(
            "epochs",
            epoch=epoch,
            time=self.elapsed(),
            noise=self.test_noises,
            conductance_ratio=self._conductance_ratio(cells),
            **self._scores(responses, self.test_noises),
        )
        self.record("maps", epoch=epoch, pulsed=self._pulsed, map=cells)
        clean_z = letters(1, 0, self.rng).inputs
        self.record("outputs", epoch=epoch, z_current=self._outputs(clean_z, responses))
        self._checkpoint()

    def _checkpoint(self, **more: Singles) -> None:
        if self.bench.layout.array:
            # As on connecting, so that a resumed run sends what an unbroken one would.
            with self.bench.selecting(0):
                self.bench.make_safe()
        self.checkpoint(
            **as_part("cells", self._cells.state()),
            **as_part("numbers", self._numbers.state()),
            **more,
            given=self._cells.given,
            untrained=self._untrained,
            epoch=self._epoch,
            seconds=self._seconds,
            elapsed=self.elapsed(),
        )

    def _settled_read(self) -> Singles:
        self.bench.clock.sleep(self.settle)
        return read_all(self.bench, _CELLS).conductance.astype(np.float32).reshape(_SHAPE)

    def _test(self) -> None:
        self.progress(1, "testing")
        cells = self._ending["settled"] if self._ending else self._settled_read()
        responses = self._ending.get("currents", cells) if self._ending else self._responses(cells)
        self._checkpoint(settled=cells, currents=responses)  # the character map overwrites them
        self.record("settled", weights=cells)
        self.record("noisy", noise=_FINAL_NOISES, **self._scores(responses, _FINAL_NOISES))
        scores = self._scores(responses, (self.noise, 0))
        self.summary |= {
            "test_accuracy": scores["accuracy"][0],
            "clean_accuracy": scores["accuracy"][1],
            "software_accuracy": scores["software_accuracy"][0],
            "untrained_accuracy": float(self._untrained[0]),
            "untrained_clean_accuracy": float(self._untrained[1]),
            "conductance_ratio": self._conductance_ratio(cells),
            "highest_conductance_S": float(cells.max()),
            "products": "summed from drain currents"
            if self.images == _DRAINS
            else self._in_situ.products,
        }
        if self._epoch:
            self.summary["train_samples_per_s"] = self._epoch * self.batch / self._seconds

    def _write_characters(self) -> None:
        """Each column of the array shows its own letter."""
        self.progress(1, "writing the character map")
        black = np.flatnonzero(BITMAPS.T)
        self.bench.array.pulse(black, self.map_amplitude, self.map_width, self.map_pulses)
        pixels = self._settled_read().T
        self.record("characters", letter=[1, 2, 3], pixels=pixels.reshape(-1, 3, 3))
        self.summary["map_contrast"] = float(
            np.median(pixels[BITMAPS]) / np.median(pixels[~BITMAPS])
        )
