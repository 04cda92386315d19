"""How well twins recover known parameters, and how twins of measured files repeat and train.

    python benchmarks/twins.py recovery [CASE ...]
    python benchmarks/twins.py pulses FILE [NAME=VALUE ...]
    python benchmarks/twins.py loops FILE

`recovery` measures presets with changed parameters on the emulated B1500A, and fits the unchanged
preset to the run. `pulses` fits a pulse response, repeats it on the emulated B1500A, programs an
array of twins and trains it for one epoch. `loops` fits rram, and compares switching statistics.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tomli_w

import labctl
from labctl.benches.presets import load_preset
from labctl.running.assignments import parse_assignments
from labctl.twins.data.conditions import AssumedConditions
from labctl.twins.data.gathering import gather
from labctl.twins.data.traces import rms
from labctl.twins.fitting import fit
from labctl.twins.options import FitOptions
from labctl.twins.parameters import numbers_of

GENERAL = "pulse-response"

# A preset, a procedure with its parameters, and the factor on each changed parameter.
CASES = {
    "rram-iv": (
        "rram",
        "iv",
        {"cycles": 8, "points": 61},
        {"set_voltage": 1.2, "series_resistance": 1.5, "tunnelling_voltage": 1.25},
    ),
    "rram-pulse": ("rram", "pulse", {"cycles": 5}, {"growth_rate": 0.5, "dissolution_time": 1.6}),
    "fe-diode-iv": (
        "fe-diode-pad",
        "iv",
        {"cycles": 3},
        {"richardson": 2.0, "tunnelling_density": 0.4, "activation_up": 0.85},
    ),
    "fe-diode-pulse": (
        "fe-diode-pad",
        "pulse",
        {"cycles": 8},
        {"richardson": 2.0, "activation_up": 1.04, "activation_down": 0.97, "cycle_spread": 0.5},
    ),
    "fe-diode-noise": ("fe-diode-pad", "noise", {"voltages": "1.6 V"}, {"flicker_off": 30.0}),
    "cbram-iv": ("cbram", "iv", {"cycles": 3, "points": 51}, {"conductance": 0.6, "leakage": 5.0}),
    "cbram-pulse": (
        "cbram",
        "pulse",
        {"cycles": 3},
        {"thickening.rate": 1.6, "dissolution.rate": 0.6},
    ),
    "transistor-transfer": (
        "transistor",
        "transfer",
        {},
        {"transconductance": 2.0, "slow_gain": 0.6},
    ),
    "transistor-pulse": (
        "transistor",
        "pulse",
        {"cycles": 3, "settle": "10 s"},
        {"nominal_shift": 1.5, "adsorption_voltage": 1.1, "desorption_voltage": 0.9},
    ),
    "resistor-iv": ("resistor", "iv", {}, {"resistance": 4.7}),
}


def recovery(folder: Path, *names: str) -> None:
    for case in names or CASES:
        preset, procedure, settings, factors = CASES[case]
        first = numbers_of(load_preset(preset).build())
        # One cell's own size and speed could not be told from the parameters.
        changes: dict = {name: 0 for name in ("range_spread", "step_spread") if name in first}
        for name, factor in factors.items():
            *table, key = name.split(".")
            (changes.setdefault(table[0], {}) if table else changes)[key] = first[name] * factor
        truth = folder / f"{case}-truth.toml"
        truth.write_text(tomli_w.dumps({"extends": preset, "parameters": changes}), "utf-8")
        out = folder / f"{case}.h5"
        labctl.run(procedure, f"sim:b1500:{truth}", out=out, seed=1, **settings)
        began = time.process_time()
        result = fit(preset, [out], folder / f"{case}.toml")
        print(f"{case}: {time.process_time() - began:.1f} s of processor time, {result['fits']}")
        fitted = result["fitted"]
        if case == "rram-iv":  # its thresholds count from the off conductance, which is refitted
            thinner = np.log(fitted.pop("off_conductance") / first["off_conductance"])
            for kind in ("set", "rupture"):
                fitted[f"{kind}_voltage"] += (first | fitted)[f"{kind}_feedback"] * thinner
        for name, value in fitted.items():
            true = np.mean(first[name]) * factors.get(name, 1)
            mark = f"changed × {factors[name]}" if name in factors else ""
            print(f"  {name:26}{true:11.4g}{np.mean(value) / true - 1:+8.1%}  {mark}")


def pulses(folder: Path, file: str, *words: str) -> None:
    options = parse_assignments(words)
    run, preset = labctl.import_file(file, folder), folder / f"{Path(file).stem}.toml"
    print(fit(GENERAL, [run], preset, **options)["fits"])
    (data,) = gather([run], AssumedConditions(FitOptions(**options), None), GENERAL).traces
    model, (up, down) = load_preset(str(preset)).build(), data.trains
    again = labctl.run(
        "pulse",
        f"sim:b1500:{preset}",
        out=folder / f"{preset.stem}-again.h5",
        seed=1,
        cycles=min(len(data.readings), 4),
        set_pulses=len(up) - 1,
        reset_pulses=len(down) - 1,
        set_width=model.up.width,
        reset_width=model.down.width,
    )
    (twin,) = gather([again], AssumedConditions(FitOptions(), None), GENERAL).traces
    print(f"mean curves differ by {rms(twin.mean_curve - data.mean_curve) / data.scale:.1%}")
    for name, trace in (("data", data), ("twin", twin)):
        apart = (trace.readings - trace.mean_curve) / data.scale
        lags = [f"{rms(apart[:, n:] - apart[:, :-n]) / np.sqrt(2):.1%}" for n in (1, 10, 100)]
        print(f"{name}: scatter {rms(apart):.1%}; over 1, 10 and 100 pulses {', '.join(lags)}")
    bench = f"sim:array:{preset}"
    programmed = labctl.run("program", bench, out=folder / "program.h5", seed=1, cells=2000).summary
    print({name: programmed[name] for name in ("yield", "final_yield", "dead_cells")})
    trained = labctl.run(
        "bayesnn", bench, out=folder / "trained.h5", seed=1, epochs=1, compare=False
    )
    print(f"test accuracy after one epoch {trained.summary['test_accuracy']:.1%}")


def loops(folder: Path, file: str) -> None:
    run, preset = labctl.import_file(file, folder), folder / "loops.toml"
    print(fit("rram", [run], preset)["fits"])
    again = labctl.run("iv", f"sim:b1500:{preset}", out=folder / "again.h5", seed=1, cycles=20)
    both = [labctl.analyse(each, "cycle-statistics") for each in (run, again)]
    for name in ("set_voltage", "reset_peak_voltage", "on_resistance", "off_resistance"):
        for source, result in zip(("data", "twin"), both, strict=True):
            kept = {k: v for k, v in result[name].items() if k.startswith(("median_", "deviation"))}
            print(name, source, {key: float(f"{value:.3g}") for key, value in kept.items()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        task = {"recovery": recovery, "pulses": pulses, "loops": loops}[sys.argv[1]]
        task(Path(scratch), *sys.argv[2:])
