"""A user's own PyTorch model on a bench's arrays, recorded as a run."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from instruments.bench import Bench
from instruments.core.errors import Refused, unknown
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.deep.bridge import Bridge, model_streams, placeable, shapes_of, weights_of
from labctl.learning.deep.checkpoints import optimiser_state, restore_optimiser
from labctl.learning.posterior.noise_source import POOL, NoiseSource, own_entropy
from labctl.learning.posterior.training_log import (
    TRAINING_PLOTS,
    TrainingLog,
    mapped_layer,
    training_streams,
)
from labctl.learning.rules.choosing import DEFAULT_RULE
from labctl.learning.weights.array_weights import MIDDLE_LEVELS, ArrayWeights
from labctl.learning.weights.placement import (
    ARRAY,
    SIMULATED,
    cells_needed,
    cells_per_weight,
    check_fits,
    places_of,
)
from labctl.learning.weights.trained_layers import fitting_scale
from labctl.running.sessions import Session, resumed_on, session
from labctl.storage.checkpoints import checkpoint_path
from labctl.storage.labels import Labels
from procedures.arrays.write_verify import NominalPulses
from procedures.entropy_sources import entropy_requests

_STARTS = "model", "random", "as_found"

Optimiser = TypeVar("Optimiser", bound=torch.optim.Optimizer)


class PlacedModel:
    """A PyTorch model while its weights are in cells. `place` gives it.

    `path` is the run's file, `epoch` counts the epochs ended, and `summary` is stored at the end.
    """

    def __init__(
        self,
        bench: Bench,
        recording: Session,
        bridge: Bridge,
        source: NoiseSource,
        kl_weight: float,
        saved: State,
    ) -> None:
        self.path, self.summary = recording.path, recording.summary
        self.epoch, self._step = int(saved.get("epoch", 0)), int(saved.get("step", 0))
        elapsed = float(saved.get("elapsed", 0))
        self._clock, self._began = bench.clock, bench.clock.now() - elapsed
        self._recording = recording
        self._bridge = bridge
        self._source = source
        self._kl_weight = kl_weight
        self._saved = saved
        self._log = TrainingLog(recording, bridge, source)
        self._optimisers: dict[torch.optim.Optimizer, torch.utils.hooks.RemovableHandle] = {}
        self._pulsed: list[int] = []  # in each step of this epoch
        if saved:
            bridge.restore(part_of(saved, "network"))
        else:
            self._log.record_map(0)

    def pulsed(self, optimiser: Optimiser) -> Optimiser:
        """Make each `step` of the optimiser end in pulses, and return it.

        In a resumed run it also gets its saved state.
        """
        if optimiser not in self._optimisers:
            if saved := part_of(self._saved, f"optimiser{len(self._optimisers)}"):
                restore_optimiser(optimiser, saved)
            self._optimisers[optimiser] = optimiser.register_step_post_hook(self._after_step)
        return optimiser

    def end_epoch(
        self,
        loss: float | torch.Tensor = math.nan,
        train_accuracy: float | torch.Tensor = math.nan,
        validation_accuracy: float | torch.Tensor = math.nan,
    ) -> None:
        """Read wired cells again, record a row of `epochs`, and save a checkpoint."""
        self._bridge.refresh()
        self.epoch += 1
        elapsed = self._clock.now() - self._began
        share = self._log.pulsed_share(sum(self._pulsed), len(self._pulsed))
        scores = (
            torch.as_tensor(score, dtype=torch.float64, device="cpu").item()
            for score in (loss, train_accuracy, validation_accuracy)
        )
        self._log.record_epoch(self.epoch, elapsed, share, *scores)
        self._pulsed.clear()
        state = as_part("weights", self._bridge.weights.state()) | self._source.state()
        state |= as_part("network", self._bridge.state())
        for number, optimiser in enumerate(self._optimisers):
            state |= as_part(f"optimiser{number}", optimiser_state(optimiser))
        progress = {"epoch": self.epoch, "step": self._step, "elapsed": elapsed}
        self._recording.checkpoint({**state, **progress})

    def _after_step(self, optimiser: torch.optim.Optimizer, *arguments: object) -> None:
        self._bridge.take_step_of(optimiser, self._kl_weight)
        self._step += 1
        rate = float(optimiser.param_groups[0]["lr"])
        self._pulsed.append(self._bridge.update(self._step, rate, self._kl_weight))

    def _finish(self) -> None:
        for hook in self._optimisers.values():
            hook.remove()
        self.summary |= self._log.record_network()


@contextmanager
def place(
    model: nn.Module,
    bench: Bench,
    *,
    out: str | Path | None = None,
    placement: str | Sequence[str] = ARRAY,
    rule: str = DEFAULT_RULE,
    start: str = "model",
    weight_scale: float = 4.5,
    kl_weight: float = 0.005,
    tile_rows: int | None = None,
    companion: str = "fe-diode",
    labels: Labels | None = None,
    resume: str | Path | None = None,
) -> Iterator[PlacedModel]:
    """Put the weights of the model's Linear and Conv2d modules in cells, for a `with` block.

    - `start`: the cells take the `model`'s weights by write-verify, or `random` levels, or stay
      `as_found`.
    - `resume`: the file of an unfinished run of this model, to go on from its last `end_epoch`.
    - The others are as in `bayesnn`.

    Afterwards it is an ordinary model again, with the weights as last read.
    """
    _check_choices(start, weight_scale, kl_weight)
    _check_model(model)
    shapes, values = shapes_of(model), weights_of(model)
    places = places_of(placement, len(shapes))
    if start == "as_found" and ARRAY not in places and not resume:
        raise Refused("start='as_found' has no effect when no layer is on the bench's array.")
    cells_each = cells_per_weight(rule)
    check_fits(bench, shapes, places, cells_each)
    entropy = own_entropy(bench, cells_needed(shapes, places, cells_each), POOL)
    pulses = NominalPulses.of(bench.profile).requests(bench.profile) if ARRAY in places else []
    bench.check([*pulses, *(entropy_requests(entropy) if entropy else ())])
    scales = [
        max(weight_scale / math.sqrt(modules[0].weight[0].numel()), fitting_scale(weights))
        for modules, weights in zip(placeable(model).values(), values, strict=True)
    ]
    layers = {"layers": list(placeable(model)), "shapes": list(map(list, shapes)), "places": places}
    earlier, saved = resumed_on(bench, resume) if resume else None, {}
    if earlier:
        if {key: earlier.run.parameters.get(key) for key in layers} != layers:
            raise Refused(f"{earlier.run.path} is not a run of this model with this placement.")
        if (used := earlier.run.parameters.get("rule", DEFAULT_RULE)) != rule:
            raise Refused(f"{earlier.run.path} used another update rule. Give rule='{used}'.")
        saved, scales = earlier.state, earlier.run.parameters["scales"]
    choices = {"start": start, "kl_weight": kl_weight, "tile_rows": tile_rows, "scales": scales}
    with ExitStack() as ending:
        recording = ending.enter_context(
            session(
                bench,
                "torch",
                {
                    **training_streams(len(shapes), mapped_layer(shapes, places)[1]),
                    **model_streams(model),
                },
                out=out,
                parameters=layers | choices | {"rule": rule},
                plots=TRAINING_PLOTS,
                labels=labels,
                resume=earlier,
                simulated=SIMULATED in places or entropy is None,
            )
        )
        rng, state = bench.new_rng(), part_of(saved, "weights")
        weights = ArrayWeights(
            bench,
            shapes,
            scales,
            rng,
            places,
            rule=rule,
            companion=companion,
            tile_rows=tile_rows,
            state=state,
        )
        ending.enter_context(weights)
        source = NoiseSource(bench, entropy, weights, saved)
        if start == "model" and not saved:
            weights.program(values)
        elif not saved:
            weights.scatter(rng, *MIDDLE_LEVELS, as_found=start == "as_found")
        bridge = Bridge(model, weights, source.noises(weights))
        ending.callback(bridge.release)
        placed = PlacedModel(bench, recording, bridge, source, kl_weight, saved)
        ending.callback(placed._finish)
        yield placed
    checkpoint_path(recording.path).unlink(missing_ok=True)


def _check_choices(start: str, weight_scale: float, kl_weight: float) -> None:
    if start not in _STARTS:
        raise unknown("start", start, _STARTS)
    if not (0 < weight_scale < math.inf and 0 <= kl_weight <= 1):
        raise Refused("weight_scale must be above 0, and kl_weight from 0 to 1.")


def _check_model(model: nn.Module) -> None:
    if not (found := placeable(model)):
        raise Refused(
            "The model has no Linear or Conv2d module to place. Subclasses of them stay digital."
        )
    for name, modules in found.items():
        if "forward" in vars(modules[0]):
            raise Refused(f"{name} is placed already, or its module's forward was replaced.")
        if not modules[0].weight.isfinite().all():
            raise Refused(f"{name} holds NaN or infinity, which no cell can.")
