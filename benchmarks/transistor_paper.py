"""The synaptic transistor paper's device experiments, on a simulated bench.

Each goes through procedure, driver, emulator, model, HDF5 file and analysis.
Usage: python benchmarks/transistor_paper.py [b1500 | k4200]
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import labctl
from instruments.units import format_quantity
from labctl.analysis.arrhenius import fit_arrhenius
from labctl.storage.reader import Run

Measure = Callable[..., Run]

TYPICAL_DEVICE = """
extends = "transistor"
[parameters]
film_conductance = [28e-9, 28e-9]
range_spread = 0
step_spread = 0
cycle_spread = 0
"""


class Row(NamedTuple):
    quantity: str
    unit: str
    paper: float | str  # words where the paper gives no number
    ours: float
    fitted: bool  # a parameter or an unstated condition was chosen to meet it


def transfer(measure: Measure) -> Iterator[Row]:
    found = measure("transfer", rate=0.41, drain_voltage=1).summary
    yield Row("sweep rate", "V/s", 0.41, found["sweep_rate_V_per_s"], False)
    yield Row("hysteresis", "V", "present", found["hysteresis_V"], False)
    yield Row("drain current at 2 V", "A", 6.3e-5, found["on_current_A"], True)
    yield Row("gate current at 2 V", "A", 2.9e-9, found["on_gate_current_A"], True)


def trains(measure: Measure) -> Iterator[Row]:
    for varied, amplitude, milliseconds, paper in (
        ("width", 0.66, 20, 0.72e-6),
        ("width", 0.66, 70, 1.10e-6),
        ("interval", 0.6, 20, 0.52e-6),
        ("interval", 0.6, 70, 0.37e-6),
    ):
        timing = {"width": 0.02, "interval": 0.02} | {varied: milliseconds / 1000}
        run = measure("epsc", pulses=30, amplitude=amplitude, current_range=1e-5, tail=1, **timing)
        name = f"30 pulses, {varied} {milliseconds} ms"
        yield Row(name, "A", paper, run.summary["last_peak_A"], True)


def facilitation(measure: Measure) -> Iterator[Row]:
    found = measure("ppf").summary
    yield Row("PPF fast time", "s", 12.3e-3, found["ppf_fast_time_s"], True)
    yield Row("PPF slow time", "s", 284.3e-3, found["ppf_slow_time_s"], True)


def decays(measure: Measure) -> Iterator[Row]:
    paper, ours = {-50: 2.41, 25: 0.87, 50: 0.69}, []
    for celsius, time in paper.items():
        run = measure(
            "epsc", amplitude=1, width=10, tail=15, current_range=1e-5, temperature=celsius
        )
        ours.append(run.summary["decay_time_s"])
        name = f"decay time at {celsius} °C"
        yield Row(name, "s", time if celsius != 25 else "0.87 s implied", ours[-1], celsius != 25)
    energy = fit_arrhenius(list(paper), ours).energy
    yield Row("activation energy", "eV", "78 meV implied", energy, True)


def capacitances(measure: Measure) -> Iterator[Row]:
    stream = measure("impedance", frequencies=(0.1, 1e3), voltages=(-3, 0, 3)).streams["impedance"]
    farads = dict(
        zip(
            zip(stream["bias"], stream["frequency"], strict=True),
            stream["capacitance"],
            strict=True,
        )
    )
    for name, paper, ratio in (
        ("C(3 V) / C(0 V) at 1 kHz", "above 1", farads[3, 1e3] / farads[0, 1e3]),
        ("C(-3 V) / C(0 V) at 1 kHz", "near 1", farads[-3, 1e3] / farads[0, 1e3]),
        ("C(0.1 Hz) / C(1 kHz) at 3 V", "above 1", farads[3, 0.1] / farads[3, 1e3]),
    ):
        yield Row(name, "", paper, ratio, True)


def weights(measure: Measure) -> Iterator[Row]:
    run = measure("pulse", set_pulses=30, reset_pulses=0, settle=3)
    made, *_, trained = run.streams["pulse"]["conductance"]
    yield Row("conductance as made", "S", "10-80 nS", made, True)
    yield Row("after 30 pulses of 3 V, 90 ms", "S", "1-5 µS", trained, True)


def contrast(measure: Measure) -> Iterator[Row]:
    pulses = {"set_pulses": 3, "set_amplitude": 10, "set_width": 0.05, "reset_pulses": 0}
    off, *_, on = measure("pulse", settle=10, **pulses).streams["pulse"]["conductance"]
    yield Row("contrast after 3 pulses of 10 V, 50 ms", "", 1e4, on / off, True)


EXPERIMENTS = (transfer, trains, facilitation, decays, capacitances, weights, contrast)


def reproduce(
    folder: Path,
    instrument: str = "b1500",
    seed: int = 1,
    experiments: Iterable[Callable[[Measure], Iterator[Row]]] = EXPERIMENTS,
) -> list[Row]:
    """Each run has a fresh device without spread, and is stored in `folder`."""
    preset, numbers = folder / "typical-transistor.toml", count(1)
    preset.write_text(TYPICAL_DEVICE, encoding="utf-8")

    def measure(name: str, **values: object) -> Run:
        bench, out = f"sim:{instrument}:{preset}", folder / f"transistor-{next(numbers)}-{name}.h5"
        return labctl.run(name, bench, out=out, seed=seed, progress=False, **values)

    return [row for experiment in experiments for row in experiment(measure)]


def main() -> None:
    with TemporaryDirectory() as folder:
        rows = reproduce(Path(folder), *sys.argv[1:2])
    print(f"{'SIMULATED':40}{'paper':>16}{'labctl':>12}{'off by':>9}")
    for quantity, unit, paper, ours, fitted in rows:
        stated, off = paper, ""
        if not isinstance(paper, str):
            stated, off = format_quantity(paper, unit), f"{ours / paper - 1:+.1%}"
        found = format_quantity(ours, unit)
        print(
            f"{quantity:40}{stated:>16}{found:>12}{off:>9}  {'fitted' if fitted else 'not fitted'}"
        )


if __name__ == "__main__":
    main()
