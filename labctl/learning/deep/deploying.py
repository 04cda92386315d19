"""A user's trained PyTorch model in cells, followed over time and temperature."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import SupportsFloat, cast

import torch
from torch import nn

from instruments.bench import Bench
from instruments.core.errors import Refused
from instruments.core.roles import Singles
from labctl.learning.deep.bridge import placeable, weights_of
from labctl.learning.deep.coverage import bypass_text, coverage_text, share_of
from labctl.learning.deep.layers import ConvolutionInSitu, LinearInSitu, matrix_view
from labctl.learning.deep.placing import check_modules, tell
from labctl.learning.deployment.ageing import Deployment
from labctl.learning.deployment.deployed_weights import DeployedMatrix
from labctl.learning.posterior.networks import Layer
from labctl.learning.posterior.weight_noise import NoWeightNoise
from labctl.learning.weights.matrix import WeightMatrix
from labctl.running.sessions import session
from labctl.storage.labels import Labels
from labctl.storage.reader import Run, load

Evaluation = Callable[[nn.Module], SupportsFloat]


class _ModelDeployment(Deployment):
    model: nn.Module
    evaluate: Evaluation

    def layers(self) -> list[Singles]:
        return weights_of(placeable(self.model))

    def score(self, matrices: list[DeployedMatrix] | None) -> float:
        model = copy.deepcopy(self.model).eval()  # the user's own is never changed
        modules = placeable(model)
        if matrices is None:
            tell(self.sink, coverage_text(model, modules))
            self.summary["placed_share"] = share_of(model, modules)
            return self._evaluated(model)
        for (first, *others), matrix in zip(modules.values(), matrices, strict=True):
            if not matrix.tiles:  # the computer sums, from the last read of the cells
                view = matrix_view(first, first.weight.detach())
                view.copy_(torch.from_numpy(matrix.values()).view(view.shape))
            layer = Layer(cast(WeightMatrix, matrix), NoWeightNoise())  # it multiplies as one
            for module in (first, *others):
                module.register_forward_pre_hook(lambda *_: None)  # no fused path goes round it
                vars(module)["forward"] = (
                    LinearInSitu(module, layer, torch.ones(()))
                    if isinstance(module, nn.Linear)
                    else ConvolutionInSitu(module, layer, torch.ones(()))
                )
        accuracy = self._evaluated(model)
        used = [name for name in modules if any(vars(m)["forward"].called for m in modules[name])]
        if not used:
            raise Refused(
                "evaluate never called a layer that is in cells, so its score is not theirs. "
                "It must run the model that it is given."
            )
        if (
            bypassed := [n for n in modules if n not in used]
        ) and "summed_share" not in self.summary:
            tell(self.sink, bypass_text(model, bypassed, used))
        self.summary["summed_share"] = share_of(model, used)
        return accuracy

    def _evaluated(self, model: nn.Module) -> float:
        with torch.no_grad():
            score = self.evaluate(model)
        if not (isinstance(score, SupportsFloat) and 0 <= float(score) <= 1):
            raise Refused(f"evaluate must return an accuracy from 0 to 1, not {score!r}.")
        return float(score)

    def _save(self) -> None:
        """`labctl resume` would have no model to go on with."""


_ModelDeployment.name = "torch-deploy"  # only now, so that it is not listed among the procedures


def deploy(
    model: nn.Module,
    bench: Bench,
    evaluate: Evaluation,
    *,
    out: str | Path | None = None,
    labels: Labels | None = None,
    **choices: object,
) -> Run:
    """Program a trained model into cells, follow its accuracy as they age, and return the run.

    `evaluate` is given a copy of the model, in software or in cells, and returns its accuracy from
    0 to 1. The choices are those of `labctl deploy`: `times`, `temperature`, `bake`,
    `compensation`, `cells_per_weight`, `reads`, `settle` and `tile_rows`.
    """
    check_modules(placeable(model))
    job = _ModelDeployment(bench, **choices)
    job.model, job.evaluate = model, evaluate
    job.check()
    with session(
        bench,
        job.name,
        job.streams,
        out=out,
        parameters=job.values(),
        plots=job.declare_plots(),
        labels=labels,
    ) as recording:
        job.sink, job.summary = recording, recording.summary
        job.perform()
    return load(recording.path)
