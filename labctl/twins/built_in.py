"""Fits a few parameters of a physical model, starting from a preset."""

from dataclasses import replace

import numpy as np

from instruments.core.errors import Refused, unknown
from instruments.core.roles import Floats
from labctl.benches.presets import Preset
from labctl.twins.data.gathering import FitData
from labctl.twins.data.traces import StimulusResponse
from labctl.twins.harness import play, starting
from labctl.twins.options import FitOptions
from labctl.twins.parameters import RECIPES, Recipe, changed, moved, numbers_of
from labctl.twins.search import search
from labctl.twins.twin import Twin, TwinAgreement
from labctl.twins.variability import fit_cycle_spreads, fit_device_spreads, fit_noise_levels
from simulated_backends.devices.base import DeviceModel

_MOST_TRACES = 4
_MOST_READS = 200
_LINEAR_WEIGHT = 2.0
_OUTLYING = 0.05  # a larger residual counts only in proportion, so a jump cannot rule the fit


def fit_built_in(base: Preset, data: FitData, options: FitOptions) -> Twin:
    twin, recipe = Twin(base.build()), RECIPES.get(base.model, Recipe())
    polarity = _match_polarity(twin, base, data)
    traces = data.traces[:_MOST_TRACES]
    if left_out := len(data.traces) - len(traces):
        twin.notes.append(f"The {left_out} stimuli with the fewest readings were left out.")
    if not traces:
        fit_noise_levels(twin, data.noise)
        return twin
    names = options.free or _usual_names(twin.model, recipe, traces)
    first = numbers_of(twin.model)
    for name in set(names) - first.keys():
        raise unknown(f"parameter of {base.model}", name, first)
    thinned, model = list(map(_thinned, traces)), twin.model
    broad = recipe.takes_arrays and set(names) <= set(" ".join(recipe.free.values()).split())

    def values_at(distances: Floats) -> dict[str, Floats]:
        return {n: moved(n, first[n], d) for n, d in zip(names, distances, strict=True)}

    def misfit(rows: Floats) -> Floats:
        if broad:
            return _residuals(changed(model, values_at(rows.T)), thinned, len(rows), polarity)
        each = (_residuals(changed(model, values_at(row)), thinned, 1, polarity) for row in rows)
        return np.vstack(list(each))

    with np.errstate(all="ignore"):  # trial values may stray
        found = search(misfit, len(names), options.time_limit, broad)
        twin.adopt(values_at(found.values))
        for trace in traces:
            played = play(twin.model, trace, starting(twin.model, trace, 1, polarity))
            twin.comparisons.append(TwinAgreement(trace, played.readings[0]))
        fit_cycle_spreads(twin, recipe, polarity)
        fit_device_spreads(twin, polarity)
        fit_noise_levels(twin, data.noise)
    if loose := [name for name, is_loose in zip(names, found.loose, strict=True) if is_loose]:
        twin.notes.append(f"The data hardly determine {', '.join(loose)}.")
    if not found.finished:
        twin.notes.append("The search stopped at its time_limit. A longer one may fit better.")
    return twin


def _match_polarity(twin: Twin, base: Preset, data: FitData) -> int:
    own = int(np.sign(base.device.set.amplitude or base.device.set.voltage or 1))
    if data.polarity == -own:
        if not hasattr(twin.model, "set_polarity"):
            raise Refused(
                f"This device sets at {'negative' if own > 0 else 'positive'} voltage, and "
                f"{base.model} at the other polarity. Fit rram or pulse-response."
            )
        twin.adopt({"set_polarity": data.polarity})
    return data.polarity or own


def _usual_names(
    model: DeviceModel, recipe: Recipe, traces: list[StimulusResponse]
) -> tuple[str, ...]:
    for kind in {each.kind for each in traces} - recipe.free.keys():
        if not recipe.free:
            raise Refused(f"Name the parameters of {model.name} to fit, as in free=NAME,NAME.")
        raise Refused(
            f"{model.name} is fitted to {' and '.join(recipe.free)} data, and not to {kind} data. "
            "Choose another model, or leave that file out."
        )
    return tuple(dict.fromkeys(n for each in traces for n in recipe.free[each.kind].split()))


def _thinned(trace: StimulusResponse) -> StimulusResponse:
    """A long pulse response with fewer reads, each after the pulses of several."""
    if not trace.is_pulsed or (stride := -(-len(trace.voltage) // _MOST_READS)) == 1:
        return trace
    rows = np.unique(np.concatenate([[*each[::stride], each[-1]] for each in trace.trains]))
    duration, pulses = (
        np.diff(e.cumsum()[rows], prepend=0) for e in (trace.duration, trace.pulses)
    )
    kept = {name: getattr(trace, name)[rows] for name in ("voltage", "bias", "limit")}
    readings, rest = trace.mean_curve[None, rows], trace.rest * stride
    return replace(trace, duration=duration, pulses=pulses, readings=readings, rest=rest, **kept)


def _residuals(
    model: DeviceModel, traces: list[StimulusResponse], count: int, polarity: int
) -> Floats:
    """Each trace weighs the same."""
    parts = []
    for trace in traces:
        readings = play(model, trace, starting(model, trace, count, polarity)).readings
        known = np.isfinite(trace.typical)
        apart = trace.compared(readings[:, known]) - trace.compared(trace.typical[known])
        if not trace.is_pulsed:  # the logarithm alone would overlook the shape of a reset
            share = (readings - trace.typical)[:, known] / np.nanmax(np.abs(trace.typical))
            apart = np.hstack([apart, _LINEAR_WEIGHT * share])
        softened = np.sqrt(2 * _OUTLYING * (np.hypot(_OUTLYING, apart) - _OUTLYING))
        parts.append(np.sign(apart) * softened / np.sqrt(known.sum()))
    return np.hstack(parts)
