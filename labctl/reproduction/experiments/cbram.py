"""The CBRAM cell: its DC loops, relaxation and pulse streams."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats
from labctl.analysis.core.registry import analyse
from labctl.plotting import Axis
from labctl.reproduction.lab import Lab
from labctl.reproduction.outside_data import NO_CBRAM_DATA
from labctl.reproduction.rows import (
    BUILT_IN,
    FITTED,
    OUTCOME,
    NotRun,
    Row,
    above,
    at_least,
    at_most,
    exactly,
)

_FAST = "k4200:cbram-fast"
_FLOOR = 30e-12  # amperes
_STEP = 0.05  # volts
_LOOP_AXES = Axis("voltage", "V"), Axis("current", "A", log=True)
_LOOPS = {"threshold": (0.25, 3.00, 0.12), "bipolar": (0.5, 0.24, 0.28)}  # stop, step time, target
_AMPLITUDES = 0.15, 0.2, 0.25, 0.3, 0.35
_WIDTHS = 100e-9, 300e-9, 500e-9, 700e-9, 900e-9
_IN_THEIR_DATA = "in their data"


def decades_apart(ours: Floats, theirs: Floats) -> float:
    ratio = np.maximum(np.abs(ours), _FLOOR) / np.maximum(theirs, _FLOOR)
    return float(np.sqrt(np.mean(np.log10(ratio) ** 2)))


def loops(lab: Lab) -> Iterator[Row]:
    """DC loops against the authors' measured ones.

    A cell with no spread. The error is that of log₁₀ of the current, without 0 V and with both
    curves floored at 30 pA. The paper gives no sweep rate, so each loop's step time was fitted.
    """
    bench = f"b1500:{lab.without_spread('cbram')}"
    for name, (stop, step_time, target) in _LOOPS.items():
        sweep = {"stop": stop, "points": round(stop / _STEP) + 1, "delay": step_time}
        iv = lab.measure("iv", bench, name, shape="bipolar", **sweep).streams["iv"]
        # Our sweep reads each turning point twice, and theirs once.
        levels = iv["voltage"].round(3)
        kept = (levels != 0) & (levels != np.roll(levels, 1))
        panel = lab.panel(f"{name.title()} loop", *_LOOP_AXES)
        panel.line(levels[kept], iv["current"][kept], "labctl")
        paper = _IN_THEIR_DATA
        ours: float | NotRun = NO_CBRAM_DATA
        if lab.data.cbram:
            table = lab.data.cbram[f"iv-{name}"]
            voltage, measured, modelled = table[table[:, 0] != 0].T
            if not np.array_equal(voltage.round(3), levels[kept]):
                raise Refused(
                    f"iv-{name}.csv is not a sweep to +{stop} V and then −{stop} V in steps of "
                    f"{_STEP} V. Give the authors' loop, in the order in which it was measured."
                )
            panel.marker(voltage, measured, "authors, measured")
            paper = f"{decades_apart(modelled, measured):.2f} decades, their model"
            ours = decades_apart(iv["current"][kept], measured)
        yield Row(f"RMS error of the {name} loop", paper, ours, "decades", FITTED, at_most(target))


def modes(lab: Lab) -> Iterator[Row]:
    """From threshold to bipolar switching as the sweep grows."""
    panel = lab.panel("Sweeps", *_LOOP_AXES)
    for stop, paper in ((0.26, "threshold"), (0.36, "bipolar"), (0.5, "bipolar")):
        run = lab.measure("iv", "b1500:cbram", f"{stop}V", stop=stop, shape="bipolar")
        iv, mode = run.streams["iv"], analyse(run, "switching")["switching_mode"]
        panel.line(iv["voltage"], iv["current"], f"to {stop} V: {mode}")
        yield Row(f"Mode of a sweep to {stop} V", paper, mode, "", FITTED, exactly(paper))


def relaxation(lab: Lab) -> Iterator[Row]:
    """Relaxation time against the pulse's amplitude and width.

    A cell with no spread, captured by the 4225-PMU. The paper does not define the time; ours is
    the time constant of one exponential. The preset is not that of the DC loops.
    """
    bench = f"k4200:{lab.without_spread('cbram-fast')}"
    run = lab.measure("relaxation", bench, "strong", amplitudes=0.5, widths=10e-6, repeats=1)
    (outcome,), lasting = run.summary["outcome"], exactly("did not relax")
    yield Row("After 0.5 V for 10 µs", "long-term memory", outcome, "", BUILT_IN, lasting)

    step = lab.size(1, 4, "4 of the 25 pulses")
    pulses = {"amplitudes": _AMPLITUDES[::step], "widths": _WIDTHS[::step]}
    found = lab.measure("relaxation", bench, "", {"repeats": 2}, **pulses).summary
    amplitude, width, time = (
        np.array(found[key], float) for key in ("amplitude_V", "width_s", "relaxation_time_s")
    )
    theirs = (
        _their_times(lab.data.cbram["relaxation-time"], amplitude, width)
        if lab.data.cbram
        else None
    )
    panel = lab.panel("Relaxation time", Axis("pulse width", "s"), Axis("time", "s"))
    for colour, volts in enumerate(np.unique(amplitude)):
        rows = amplitude == volts
        panel.line(width[rows], time[rows], f"{volts} V", colour=colour)
        if theirs is not None:
            panel.marker(width[rows], theirs[rows], "authors, measured", colour=colour)
    slope, exponent = found.get("amplitude_slope_per_V"), found.get("width_exponent")
    yield Row("Rise of ln(time) for each volt", "rises", slope, "", FITTED, above(0))
    yield Row("Rise of ln(time) with ln(width)", "rises", exponent, "", FITTED, above(0))
    for name, pick in (("Shortest", np.min), ("Longest", np.max)):
        paper = _IN_THEIR_DATA if theirs is None else float(pick(theirs))
        yield Row(f"{name} time", paper, pick(time), "s", FITTED)
    error: float | NotRun = NO_CBRAM_DATA
    if theirs is not None:
        error = 100 * float(np.sqrt(np.mean((time / theirs - 1) ** 2)))
    yield Row("RMS error against their table", _IN_THEIR_DATA, error, "%", FITTED, at_most(25))


def _their_times(table: Floats, amplitude: Floats, width: Floats) -> Floats:
    same = np.isclose(np.c_[amplitude, width][:, None], table[:, :2], atol=0).all(axis=2)
    if not same.any(axis=1).all():
        raise Refused(
            "relaxation-time.csv lacks some of the paper's 25 pulses. Give 0.15 to 0.35 V and "
            "100 to 900 ns, in volts and seconds."
        )
    times: Floats = table[same.argmax(axis=1), 2]
    return times


def _their_levels(lab: Lab) -> dict[str, float]:
    """After the last slot. The authors give no unit."""
    table = lab.data.cbram["pulse-stream-3bit"] if lab.data.cbram else ()
    return {f"{round(row[0]):03}": row[-1] for row in table}


def streams(lab: Lab) -> Iterator[Row]:
    """The levels that streams of 2 to 6 bits leave.

    Pulses of 0.1 V and 100 ns, 100 ns apart, on the 4225-PMU. Streams of up to 4 bits are played
    five times, and longer ones once. Levels are distinct if one shot tells them apart.
    """
    summaries = {}
    for bits in lab.size((3, 2, 4, 5, 6), (3,), "3 bits only"):
        repeats = 5 if bits <= 4 else 1
        run = lab.measure(
            "pulse-stream", _FAST, f"{bits}-bit", {"repeats": 2}, bits=bits, repeats=repeats
        )
        _draw_levels(lab, run.summary)
        summaries[bits] = run.summary
        if bits == 3:
            lab.show(run, "3 bits", ("waveform",))
            yield _ending_ratio(run.summary, _their_levels(lab))
    shares = {}
    for bits, found in sorted(summaries.items()):
        if count := found.get("distinct_levels"):
            shares[bits] = count / 2**bits
            yield Row(
                f"Distinct levels of {2**bits}, at {bits} bits", "not printed", count, "", OUTCOME
            )
    trend = None
    if len(shares) > 1:
        trend = "falls" if np.all(np.diff(list(shares.values())) < 0) else "does not fall"
    yield Row("Their share as streams grow", "falls", trend, "", OUTCOME, exactly("falls"))


def _ending_ratio(found: dict[str, Any], theirs: dict[str, float]) -> Row:
    ones, zeros = ([v for bits, v in theirs.items() if bits[-1] == last] for last in "10")
    paper = round(min(ones) / max(zeros), 1) if theirs else _IN_THEIR_DATA
    bound = "" if "ending_ratio" in found else ", a lower bound"
    quantity = f"3 bits: lowest level that ends in 1 over highest that ends in 0{bound}"
    ratio = found.get("ending_ratio") or found.get("ending_ratio_at_least")
    return Row(quantity, paper, ratio, "", FITTED, at_least(5))


def _draw_levels(lab: Lab, found: dict[str, Any]) -> None:
    patterns = found["pattern"]
    panel = lab.panel(
        f"Streams of {len(patterns[0])} bits",
        Axis("stream, first bit first", names=tuple(patterns)),
        Axis("response, with a shot's spread", "A"),
    )
    panel.points(range(len(patterns)), found["level_A"], error=found["level_spread_A"])


def stream_memory(lab: Lab) -> Iterator[Row]:
    """Whether a cell remembers a stream's earlier bits.

    Four streams are played 100 times each. The fit aimed at the authors' levels, whose unit is not
    stated.
    """
    values = {"patterns": "000,001,110,111", "repeats": 100}
    run = lab.measure("pulse-stream", _FAST, "", {"repeats": 2}, **values)
    _draw_levels(lab, found := run.summary)
    level, error = (
        dict(zip(found["pattern"], found[key], strict=True)) for key in ("level_A", "level_error_A")
    )
    theirs = _their_levels(lab)
    for high, low in (("111", "001"), ("110", "000")):
        for pattern in (high, low):
            paper = f"{theirs[pattern]:.3g}, no unit" if theirs else _IN_THEIR_DATA
            yield Row(
                f"Level of {pattern}", paper, level[pattern], "A", FITTED, None, error[pattern]
            )
        gap = (level[high] - level[low]) / np.hypot(error[high], error[low])
        yield Row(f"{high} exceeds {low} by", "exceeds", gap, "std. errors", FITTED, above(2))
