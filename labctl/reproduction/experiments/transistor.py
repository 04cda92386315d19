"""The synaptic transistor. Each run has a fresh, typical device with no spread."""

from collections.abc import Iterator

import numpy as np

from labctl.analysis.switching.arrhenius import fit_arrhenius
from labctl.plotting import Axis
from labctl.reproduction.lab import Lab
from labctl.reproduction.rows import (
    BUILT_IN,
    FITTED,
    OUTCOME,
    Row,
    above,
    between,
    exactly,
    fitted_to,
    near,
)

_RANGE = 1e-5  # amperes


def _typical(lab: Lab) -> str:
    return str(lab.without_spread("transistor", film_conductance=[28e-9, 28e-9]))


def impedance(lab: Lab) -> Iterator[Row]:
    """Impedance and capacitance of the gate stack.

    SMUs step through a sine from 0.1 Hz, and the capacitance unit measures from 1 kHz. Neither
    covers the band between.
    """
    run = lab.measure("impedance", f"b1500:{_typical(lab)}", voltages=(-3, 0, 3))
    lab.show(run)
    stream = run.streams["impedance"]

    def at(bias: float, hertz: float, column: str = "capacitance") -> float:
        rows = (stream["bias"] == bias) & np.isclose(stream["frequency"], hertz)
        return float(stream[column][rows][0])

    for quantity, paper, ratio, target in (
        ("C at 3 V over C at 0 V, 1 kHz", "above 1", at(3, 1e3) / at(0, 1e3), above(1)),
        ("C at -3 V over C at 0 V, 1 kHz", "near 1", at(-3, 1e3) / at(0, 1e3), near(1)),
        ("C at 0.1 Hz over C at 1 kHz, 3 V", "above 1", at(3, 0.1) / at(3, 1e3), above(1)),
    ):
        yield Row(quantity, paper, ratio, "", FITTED, target)
    ratio = at(0, 1e3, "magnitude") / at(3, 1e3, "magnitude")
    yield Row("|Z| at 0 V over |Z| at 3 V, 1 kHz", "above 1", ratio, "", FITTED, above(1))
    pairs = len(run.summary["at 3 V"]["resistances_ohm"])
    yield Row("RC pairs that the spectrum at 3 V needs", 3, pairs, "", BUILT_IN, exactly(3))


def transfer(lab: Lab) -> Iterator[Row]:
    """Transfer curve and gate leakage.

    The paper gives no drain voltage; ours is 1 V.
    """
    run = lab.measure("transfer", f"b1500:{_typical(lab)}", rate=0.41, drain_voltage=1)
    lab.show(run)
    found = run.summary
    yield Row("Sweep rate achieved", 0.41, found["sweep_rate_V_per_s"], "V/s", BUILT_IN, near(0.41))
    yield Row("Hysteresis", "present", found["hysteresis_V"], "V", OUTCOME, above(0))
    yield fitted_to("Drain current at 2 V", 6.3e-5, found["on_current_A"], "A")
    yield fitted_to("Gate current at 2 V", 2.9e-9, found["on_gate_current_A"], "A")


def pulse_trains(lab: Lab) -> Iterator[Row]:
    """Drain current after 30 gate pulses, against their width and interval.

    The paper gives no other settings. Ours are 0.66 V and 20 ms apart for the widths, and 0.6 V
    and 20 ms wide for the intervals: the two series cannot share one amplitude.
    """
    bench = f"b1500:{_typical(lab)}"
    for varied, amplitude, paper in (
        ("width", 0.66, {20: 0.72e-6, 70: 1.10e-6}),
        ("interval", 0.6, {20: 0.52e-6, 70: 0.37e-6}),
    ):
        title = f"Trains against pulse {varied}"
        panel = lab.panel(title, Axis("pulse", whole=True), Axis("current at its end", "A"))
        for colour, milliseconds in enumerate((20, 45, 70)):
            timing = {"width": 0.02, "interval": 0.02} | {varied: milliseconds / 1000}
            values = timing | {"pulses": 30, "amplitude": amplitude, "current_range": _RANGE}
            run = lab.measure("epsc", bench, f"{varied}-{milliseconds}ms", tail=1, **values)
            peaks = run.streams["pulses"]["peak_current"]
            panel.line(np.arange(1, 31), peaks, f"{milliseconds} ms", colour=colour)
            if milliseconds in paper:
                panel.marker(30, paper[milliseconds], "paper, measured", colour=colour)
                quantity, ours = f"With {varied} {milliseconds} ms", run.summary["last_peak_A"]
                yield fitted_to(quantity, paper[milliseconds], ours, "A")


def facilitation(lab: Lab) -> Iterator[Row]:
    """Paired-pulse facilitation.

    Pulses of 1.5 V and 10 ms, which the paper leaves open, on each analyser.
    """
    device = _typical(lab)
    for analyser, name, quick in (
        ("b1500", "B1500A", None),
        ("k4200", "4200A", {"intervals": "10ms:2s:10:log"}),
    ):
        run = lab.measure("ppf", f"{analyser}:{device}", name, quick)
        lab.show(run, name, ("ppf",))
        for speed, paper in (("fast", 12.3e-3), ("slow", 284.3e-3)):
            ours = run.summary.get(f"ppf_{speed}_time_s")
            yield fitted_to(f"The {speed} time, on the {name}", paper, ours, "s")


def decay(lab: Lab) -> Iterator[Row]:
    """Decay after one gate pulse, against temperature.

    The pulse is 1 V for 10 s, which the paper leaves open. Its two times imply the third, and the
    activation energy.
    """
    bench, paper, ours = f"b1500:{_typical(lab)}", {-50: 2.41, 50: 0.69}, {}
    curves = lab.panel("Drain current", Axis("time", "s"), Axis("current", "A"))
    for celsius in (-50, -25, 0, 25, 50):
        values = {"amplitude": 1, "width": 10, "tail": 15, "current_range": _RANGE}
        run = lab.measure("epsc", bench, f"{celsius}C", temperature=celsius, **values)
        ours[celsius], trace = run.summary["decay_time_s"], run.streams["trace"]
        curves.line(trace["time"] - trace["time"][0], trace["current"], f"{celsius} °C")
        if celsius in paper:
            yield fitted_to(f"Decay time at {celsius} °C", paper[celsius], ours[celsius], "s")
    times = lab.panel("Decay time", Axis("temperature", "degC"), Axis("τ", "s"))
    times.line(list(ours), list(ours.values()), "labctl")
    times.marker(list(paper), list(paper.values()), "paper, measured")
    yield Row("Decay time at 25 °C", "0.87 s, implied", ours[25], "s", FITTED, near(0.87))
    energy = fit_arrhenius(list(ours), list(ours.values())).energy
    yield Row("Activation energy", "0.078 eV, implied", energy, "eV", FITTED, near(0.078))


def potentiation(lab: Lab) -> Iterator[Row]:
    """Long-term potentiation by the network's pulses: 3 V and 90 ms, every 3 s."""
    bench = f"b1500:{_typical(lab)}"
    run = lab.measure("pulse", bench, set_pulses=30, reset_pulses=0, settle=3)
    lab.show(run)
    made, *_, trained = run.streams["pulse"]["conductance"]
    yield Row("Conductance as made", "10 to 80 nS", made, "S", FITTED, between(10e-9, 80e-9, "S"))
    yield Row("After 30 pulses", "1 to 5 µS", trained, "S", FITTED, between(1e-6, 5e-6, "S"))
    axes = Axis("time", "s"), Axis("current", "A", log=True)
    panel = lab.panel("Five pulses at each drain voltage", *axes)
    for volts, largest in ((1, 1e-4), (0.5, 1e-4), (0.1, _RANGE)):
        values = {"pulses": 5, "interval": 2.91, "drain_voltage": volts, "compliance": largest}
        run = lab.measure("epsc", bench, f"{volts}V", **values)
        time, current = (run.streams["trace"][name] for name in ("time", "current"))
        panel.line(time - time[0], current, f"{volts} V")
    before = current[time < run.streams["pulses"]["start"][0]].mean()
    gain = current[time > time[-1] - 1].mean() / before
    quantity = "Current at 0.1 V, 10 s after five pulses, over before"
    yield Row(quantity, "above 1", gain, "", FITTED, above(1))


def contrast(lab: Lab) -> Iterator[Row]:
    """Contrast after pulses of 10 V and 50 ms, read 10 s later.

    The paper gives no number of pulses; ours is three, on a film of 28 nS.
    """
    pulses = {"set_pulses": 3, "set_amplitude": 10, "set_width": 0.05, "reset_pulses": 0}
    run = lab.measure("pulse", f"b1500:{_typical(lab)}", settle=10, **pulses)
    lab.show(run)
    off, *_, on = run.streams["pulse"]["conductance"]
    yield fitted_to("Current ratio", 1e4, on / off, "")
