"""From stored runs to a preset and its overlay."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from instruments.core.errors import Refused, unknown
from instruments.core.settings import validate
from labctl.analysis.tables.choosing import CHOICES, choose
from labctl.analysis.tables.series_resistor import series_resistor_of
from labctl.analysis.wording import origin
from labctl.benches.presets import Preset, load_preset, preset_names
from labctl.importers.folders import files_under
from labctl.importers.importing import SUFFIXES, import_file
from labctl.plotting.figures import simulated_suffix
from labctl.storage.drafts import require_free_name, write_text
from labctl.storage.file_names import RUN_SUFFIXES, unused
from labctl.storage.reader import Run, load
from labctl.twins.built_in import fit_built_in
from labctl.twins.data.conditions import AssumedConditions
from labctl.twins.data.gathering import gather
from labctl.twins.general import fit_general
from labctl.twins.options import FitOptions
from labctl.twins.overlay import overlay_figure
from labctl.twins.parameters import numbers_of
from labctl.twins.profiles import profile_of
from labctl.twins.retention import fit_retention
from labctl.twins.twin import Twin, TwinAgreement
from simulated_backends.devices.pulse_response import PulseResponse

_DIGITS = 5
_MOST_DOUBTS = 10  # in the basis
_MIDDLES = {"iv": "median sweep", "transfer": "median curve", "pulses": "mean pulse response"}


def fit(
    model: str, runs: Sequence[Run | str | Path], out: str | Path, /, **options: object
) -> dict[str, Any]:
    """Fit a twin to runs, or folders of them. Write its preset at `out`, and an overlay beside it.

    Another program's file is imported for the fit. `model` is `pulse-response`, or the name or path
    of the preset to start from. The result says what was fitted, how well, and what was assumed.
    """
    with tempfile.TemporaryDirectory() as imports:
        return _fit(model, _loaded(runs, Path(imports)), _new_preset(Path(out)), options)


def _fit(model: str, runs: Iterator[Run], out: Path, options: dict[str, object]) -> dict[str, Any]:
    base = _base(model)
    for name in options.keys() - {*CHOICES, *FitOptions.model_fields}:
        raise unknown("fit option", name, [*FitOptions.model_fields, *CHOICES])
    choices = {name: options.pop(name) for name in options.keys() - FitOptions.model_fields.keys()}
    settings = validate(FitOptions, options, "the options of the fit")
    if settings.free and not base:
        raise Refused("pulse-response fits all that the data show. Leave out free.")
    if not (loaded := list({run.path.resolve(): run for run in runs}.values())):
        raise Refused("Name the runs or files to fit.")
    conditions = AssumedConditions(settings, base.device if base else None)
    chosen = [choose(run, **choices) for run in loaded]
    data = gather(chosen, conditions, base.model if base else model)

    twin = fit_built_in(base, data, settings) if base else fit_general(data, conditions)
    if data.retention:
        read_voltage = settings.read_voltage or (base and base.device.read.voltage)
        fit_retention(twin, data.retention, read_voltage or 1.0)
    if not twin.fitted:
        raise Refused(f"{model} has no parameter that this noise shows. Add a sweep or pulses.")
    device = profile_of(twin, data, base.device if base else None, settings, out.stem)
    simulated = any(run.simulated for run in loaded)
    title = f"{twin.model.name} fitted to {origin(simulated).lower()} data"
    title += " that is doubtful" * bool(data.doubts)
    if any(map(series_resistor_of, chosen)):
        twin.notes.append("The twin is the device alone, without the resistor in series with it.")
    twin.notes += [f"DOUBTFUL INPUT. {each.rstrip('.')}." for each in data.doubts[:_MOST_DOUBTS]]
    table = {
        "description": f"A twin: {title}",
        "basis": _basis(twin, loaded, model if base else None, conditions.assumed),
        "model": twin.model.name,
        "parameters": _rounded(dict(twin.model)),
        "device": device,
    }
    written = validate(Preset, table, "the fitted preset").build()
    figure, overlay = overlay_figure(twin, data.noise, title), unused(out.with_suffix(".png"))
    write_text(out, tomli_w.dumps(table, multiline_strings=True))
    figure.save(overlay)
    values = dict(written) | numbers_of(written)
    return {
        "file": str(out),
        "overlay": str(overlay),
        "model": twin.model.name,
        "simulated": simulated,
        "poor": any(each and each.is_poor for each in (*twin.comparisons, twin.retention)),
        "doubts": data.doubts,
        "fitted": {name: values[name] for name in twin.fitted},
        "fits": list(map(_quality, twin.comparisons)),
        "assumed": conditions.assumed,
        "basis": table["basis"],
    }


def _loaded(runs: Sequence[Run | str | Path], imports: Path) -> Iterator[Run]:
    for each in [runs] if isinstance(runs, Run | str | Path) else runs:
        if isinstance(each, Run):
            yield each
            continue
        path = Path(each)  # A folder's other files are often what its runs were imported from.
        for file in files_under(path, RUN_SUFFIXES) or files_under(path, SUFFIXES) or [path]:
            if file.suffix.lower() in SUFFIXES:
                yield replace(import_file(file, imports), path=file)
            elif (run := load(file)).procedure != "plan" or file == path:
                yield run


def _new_preset(out: Path) -> Path:
    if out.suffix.lower() != ".toml":
        raise Refused(f"A preset's name ends in .toml, and {out} does not.")
    require_free_name(out)
    return out


def _base(model: str) -> Preset | None:
    if model == PulseResponse.name:
        return None
    if model not in preset_names() and not model.lower().endswith(".toml"):
        raise unknown("model", model, [PulseResponse.name, *preset_names()])
    base = load_preset(model)
    return None if base.model == PulseResponse.name else base


def _rounded(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.{_DIGITS}g}")
    if isinstance(value, tuple):
        return list(map(_rounded, value))
    if isinstance(value, int | str):
        return value
    return {name: _rounded(each) for name, each in dict(value).items() if each is not None}


def _quality(comparison: TwinAgreement) -> dict[str, Any]:
    trace = comparison.trace
    unit = "share" if trace.is_pulsed else "decades"
    return {
        "data": trace.kind,
        "cycles": len(trace.readings),
        "devices": len(set(trace.devices)),
        f"misfit_{unit}": comparison.misfit,
        f"scatter_{unit}": comparison.scatter,
        "poor": comparison.is_poor,
    }


def _verdict(comparison: TwinAgreement) -> str:
    trace = comparison.trace
    misfit, scatter = (
        f"{each:.1%} of the range" if trace.is_pulsed else f"{each:.2g} decades"
        for each in (comparison.misfit, comparison.scatter)
    )
    warning, middle = "THE FIT IS POOR. " * comparison.is_poor, _MIDDLES[trace.kind]
    counts = f"cycles: {len(trace.readings)}, devices: {len(set(trace.devices))}"
    spread = f" The data scatter by {scatter}." if comparison.scatter else ""
    return f"{warning}The twin is {misfit} (RMS) from the {middle} ({counts}).{spread}"


def _basis(twin: Twin, runs: list[Run], base: str | None, assumed: dict[str, str]) -> str:
    files = ", ".join(run.path.name + simulated_suffix(run.simulated) for run in runs)
    source = f"the preset {base}" if base else "the reference conditions and the model's defaults"
    lines = [f"Fitted to {files}: {', '.join(twin.fitted)}.", *map(_verdict, twin.comparisons)]
    lines.append(f"All other values, stuck cells included, are from {source}.")
    if "range_spread" not in twin.fitted:
        lines.append("So is the spread between devices, which takes three or more to fit.")
    if assumed:
        words = " ".join(f"{name}={value}" for name, value in assumed.items())
        lines.append(f"Not in the files, and assumed: {words}. Pass the true values to the fit.")
    lines += twin.notes
    lines.append("A fitted value is not a prediction. Beyond its data, the twin is untested.")
    return "\n".join(lines)
