"""A user's own PyTorch model on a bench's arrays, recorded as a run."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from instruments.bench import Bench
from instruments.core.errors import Refused, unknown
from labctl.learning.checkpoint_parts import State, as_part, part_of
from labctl.learning.deep.bridge import (
    Bridge,
    Modules,
    model_streams,
    placeable,
    shapes_of,
    weights_of,
)
from labctl.learning.deep.checkpoints import optimiser_state, restore_optimiser
from labctl.learning.deep.choices import training_choices
from labctl.learning.deep.coverage import bypass_text, coverage_text, share_of
from labctl.learning.deep.steps import FiniteSteps
from labctl.learning.posterior.noise_source import POOL, NoiseSource, own_entropy
from labctl.learning.posterior.training_log import (
    TRAINING_PLOTS,
    WEIGHT_PLOTS,
    TrainingLog,
    mapped_layer,
    training_streams,
)
from labctl.learning.posterior.weight_noise import NoWeightNoise, noise_settings
from labctl.learning.weights.array_weights import ArrayWeights
from labctl.learning.weights.placement import (
    ARRAY,
    SIMULATED,
    SOFTWARE,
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
from procedures.framework.streams import Sink

_STARTS = "model", "random", "as_found"
_WEIGHT_SCALE = 4.5
_NOT_CALLED = "not summed: the model never called its module"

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
        source: NoiseSource | None,
        saved: State,
    ) -> None:
        self.path, self.summary = recording.path, recording.summary
        self.epoch, self._step = int(saved.get("epoch", 0)), int(saved.get("step", 0))
        elapsed = float(saved.get("elapsed", 0))
        self._clock, self._began = bench.clock, bench.clock.now() - elapsed
        self._recording = recording
        self._bridge = bridge
        self._source = source
        self._saved = saved
        self._log = TrainingLog(recording, bridge, source)
        self._optimisers: dict[torch.optim.Optimizer, list[RemovableHandle]] = {}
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
            self._optimisers[optimiser] = [
                *FiniteSteps(self._bridge.model).watch(optimiser),
                optimiser.register_step_post_hook(self._after_step),
            ]
        return optimiser

    def end_epoch(
        self,
        loss: float | torch.Tensor = math.nan,
        train_accuracy: float | torch.Tensor = math.nan,
        validation_accuracy: float | torch.Tensor = math.nan,
    ) -> None:
        """Read the cells again, record a row of `epochs`, and save a checkpoint."""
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
        state = as_part("weights", self._bridge.weights.state())
        state |= self._source.state() if self._source else {}
        state |= as_part("network", self._bridge.state())
        for number, optimiser in enumerate(self._optimisers):
            state |= as_part(f"optimiser{number}", optimiser_state(optimiser))
        progress = {"epoch": self.epoch, "step": self._step, "elapsed": elapsed}
        self._recording.checkpoint({**state, **progress})

    def _after_step(self, optimiser: torch.optim.Optimizer, *arguments: object) -> None:
        self._bridge.take_step_of(optimiser)
        self._step += 1
        rate = float(optimiser.param_groups[0]["lr"])
        self._pulsed.append(self._bridge.update(self._step, rate))

    def _finish(self, places: dict[str, str]) -> None:
        """However the run ends."""
        for hooks in self._optimisers.values():
            for hook in hooks:
                hook.remove()
        model, uncalled = self._bridge.model, self._bridge.uncalled()
        in_cells = [name for name, at in places.items() if at != SOFTWARE]
        used = [name for name in in_cells if name not in uncalled]
        self.summary |= self._log.record_network()
        self.summary |= {
            "products": [
                _NOT_CALLED if name in uncalled else text
                for name, text in zip(places, self.summary["products"], strict=True)
            ],
            "placed_share": share_of(model, in_cells),
            "summed_share": share_of(model, used),
        }
        if bypassed := [name for name in in_cells if name in uncalled]:
            tell(self._recording, bypass_text(model, bypassed, used))


@contextmanager
def place(
    model: nn.Module,
    bench: Bench,
    *,
    out: str | Path | None = None,
    placement: str | Sequence[str] = ARRAY,
    rule: str | None = None,
    resolution: float | None = None,
    start: str = "model",
    weight_scale: float | None = None,
    bayesian: bool | None = None,
    kl_weight: float | Sequence[float] | None = None,
    sigma_limit: float | Sequence[float] | None = None,
    tile_rows: int | None = None,
    companion: str = "fe-diode",
    labels: Labels | None = None,
    resume: str | Path | None = None,
) -> Iterator[PlacedModel]:
    """Put the weights of the model's dense and convolutional modules in cells, for a `with` block.

    - `start`: the cells take the `model`'s weights by write-verify, or `random` levels, or stay
      `as_found`.
    - `weight_scale`: a layer's largest weight times √inputs. By default a model in `eval()` mode
      fills the cells' range, and any other gets 4.5, which leaves its weights room to grow.
    - `bayesian`: add weight noise from the entropy source, and learn its σ. It is off unless you
      give `kl_weight` or `sigma_limit`.
    - `resume`: the file of an unfinished run of this model, to go on from its last `end_epoch`.
      Its rule, resolution, tiles and noise are kept.
    - The others are as in `bayesnn`.

    Afterwards it is an ordinary model again, with the weights as last read.
    """
    earlier, saved = resumed_on(bench, resume) if resume else None, {}
    before = earlier.run.parameters if earlier else {}
    choices = training_choices(
        earlier.run if earlier else None,
        rule=rule,
        resolution=resolution,
        tile_rows=tile_rows,
        bayesian=bayesian,
        kl_weight=kl_weight,
        sigma_limit=sigma_limit,
    )
    bayesian = choices.bayesian
    if start not in _STARTS:
        raise unknown("start", start, _STARTS)
    modules = placeable(model)
    if earlier and "bayesian" not in before:  # labctl 0.2 did not place Conv1d
        modules = {name: each for name, each in modules.items() if type(each[0]) is not nn.Conv1d}
    check_modules(modules)
    shapes = shapes_of(modules)
    places = places_of(placement, len(shapes))
    if start == "as_found" and ARRAY not in places and not resume:
        raise Refused("start='as_found' has no effect when no layer is on the bench's array.")
    cells_each = cells_per_weight(choices.rule)
    check_fits(bench, shapes, places, cells_each)
    entropy = (
        own_entropy(bench, cells_needed(shapes, places, cells_each), POOL) if bayesian else None
    )
    pulses = NominalPulses.of(bench.profile).requests(bench.profile) if ARRAY in places else []
    bench.check([*pulses, *(entropy_requests(entropy) if entropy else ())])
    scales = _scales(modules, weight_scale, is_trained=start == "model" and not model.training)
    layers = {"layers": list(modules), "shapes": list(map(list, shapes)), "places": places}
    if earlier:
        if {key: before.get(key) for key in layers} != layers:
            raise Refused(f"{earlier.run.path} is not a run of this model with this placement.")
        saved, scales = earlier.state, before["scales"]
    settings = noise_settings(choices.kl_weight, choices.sigma_limit, len(shapes))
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
                parameters=layers | choices._asdict() | {"start": start, "scales": scales},
                plots=TRAINING_PLOTS if bayesian else WEIGHT_PLOTS,
                labels=labels,
                resume=earlier,
                simulated=SIMULATED in places or (bayesian and entropy is None),
            )
        )
        rng, state = bench.new_rng(), part_of(saved, "weights")
        weights = ArrayWeights(
            bench,
            shapes,
            scales,
            rng,
            places,
            rule=choices.rule,
            resolution=choices.resolution,
            companion=companion,
            tile_rows=choices.tile_rows,
            state=state,
        )
        ending.enter_context(weights)
        source = NoiseSource(bench, entropy, weights, saved) if bayesian else None
        if start == "model" and not saved:
            weights.program(weights_of(modules))
        elif not saved:
            weights.randomise(rng, as_found=start == "as_found")
        noises = source.noises(weights, settings) if source else [NoWeightNoise() for _ in shapes]
        bridge = Bridge(model, modules, weights, noises)
        ending.callback(bridge.release)
        placed = PlacedModel(bench, recording, bridge, source, saved)
        at = dict(zip(modules, places, strict=True))
        ending.callback(placed._finish, at)
        tell(recording, coverage_text(model, [name for name in at if at[name] != SOFTWARE]))
        yield placed
        weights.refresh()  # what is stored is what the cells hold now, as after a bake
        _check_finite(model)
    checkpoint_path(recording.path).unlink(missing_ok=True)


def tell(recording: Sink, text: str) -> None:
    recording.log(text)
    print(text, file=sys.stderr)


def _scales(modules: Modules, weight_scale: float | None, is_trained: bool) -> list[float]:
    """Each layer's largest weight."""
    if weight_scale is not None and not 0 < weight_scale < math.inf:
        raise Refused("weight_scale must be above 0.")
    scales = []
    for (module, *_), weights in zip(modules.values(), weights_of(modules), strict=True):
        fitting = fitting_scale(weights)
        roomy = (weight_scale or _WEIGHT_SCALE) / math.sqrt(module.weight[0].numel())
        fills_the_range = is_trained and fitting and weight_scale is None
        scales.append(fitting if fills_the_range else max(fitting, roomy))
    return scales


def _check_finite(model: nn.Module) -> None:
    for name, values in (*model.named_parameters(), *model.named_buffers()):
        if values.isnan().any():
            raise Refused(f"{name} holds NaN, so this run has failed. Check the data and the loss.")


def check_modules(found: Modules) -> None:
    if not found:
        raise Refused(
            "The model has no Linear, Conv1d or Conv2d module to place. Subclasses of them stay "
            "digital."
        )
    for name, modules in found.items():
        if "forward" in vars(modules[0]):
            raise Refused(f"{name} is placed already, or its module's forward was replaced.")
        if not modules[0].weight.isfinite().all():
            raise Refused(f"{name} holds NaN or infinity, which no cell can.")
