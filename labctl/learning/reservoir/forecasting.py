"""A time series through cells that are driven in parallel, and the readouts that are compared."""

from typing import Any, NamedTuple

import numpy as np

from instruments.core.errors import Refused
from instruments.core.requests import ArrayPulses
from instruments.core.roles import Floats
from labctl.learning.reservoir.series import FEWEST_SAMPLES, MOST_SAMPLES, TimeSeries
from procedures.framework.procedure import Procedure
from procedures.framework.streams import INDEX, NUMBER, Column, Plot, Streams

# Each group of cells takes the input at its own gain. A negative one takes it upside down.
_GAINS = np.array([1.0, -1.0, 0.85, -0.85, 0.7, -0.7])
GROUPS = len(_GAINS)
_WASHOUT = 20  # steps in which the cells forget how they began, and those that a delay line holds
_TRAINING, _VALIDATION = 0.6, 0.8  # where those parts of the series end
_RIDGES = np.geomspace(1e-8, 1, 9)
_DEGREE = 3

_READOUTS = "predicted", "no_reservoir"
SERIES_STREAMS: Streams = {
    "states": {"step": INDEX, "input": NUMBER, "currents": Column("A", "f4", (2 * GROUPS,))},
    "forecast": {"step": INDEX, **dict.fromkeys(("target", *_READOUTS), NUMBER)},
}
SERIES_PLOTS = (
    Plot("Test predictions, and those without cells", "forecast", "target", _READOUTS, "points"),
    Plot("Start of the test series", "forecast-start", "step", ("target", "predicted")),
)


class ParallelDrive(NamedTuple):
    """One step is a probe, the input's pulse, a second probe, and a rest.

    A thin filament breaks before it can be read. A probe closes it again, and the read that follows
    shows how thick the earlier inputs have left it.
    """

    cells: int
    lowest: float  # the input pulse's amplitudes
    highest: float
    width: float
    probe_amplitude: float
    probe_width: float
    rest: float
    meter_noise: float

    def requests(self, terminal: str, steps: int) -> list[ArrayPulses]:
        return [
            ArrayPulses(terminal, self.probe_amplitude, self.probe_width, 2 * steps),
            ArrayPulses(terminal, self.highest, self.width, steps),
            ArrayPulses(terminal, self.lowest, self.width),
        ]


def check_series(series: TimeSeries) -> None:
    if not FEWEST_SAMPLES <= (count := len(series.inputs)) <= MOST_SAMPLES:
        raise Refused(
            f"The series has {count:,} steps, and needs {FEWEST_SAMPLES} to {MOST_SAMPLES:,}. "
            "Change samples or horizon."
        )
    parts = _parts(count)
    if not all(
        np.ptp(each) for each in (series.inputs[parts[0]], *(series.targets[p] for p in parts))
    ):
        raise Refused("The series stays the same for a fifth of its length or more. Cut that out.")


def forecast(run: Procedure, drive: ParallelDrive, series: TimeSeries) -> dict[str, Any]:
    """Play the series, train each readout on its first part, and give their errors on its last."""
    training, _, test = _parts(len(series.inputs))
    shares = (series.inputs - series.inputs[training].min()) / np.ptp(series.inputs[training])
    currents = _played(run, drive, series.inputs, shares.clip(0, 1))
    present = np.vander(shares, _DEGREE + 1)[:, :-1]
    past = np.column_stack([np.roll(shares, delay) for delay in range(_WASHOUT)])
    features = {
        "test": np.c_[present, currents],
        "no_reservoir": present,
        "linear": past,
        "cells_alone": currents,
        "software": np.c_[present, past],
    }
    fits = {name: _ridge(each, series.targets) for name, each in features.items()}
    run.record(
        "forecast",
        step=np.arange(len(shares))[test],
        target=series.targets[test],
        predicted=fits["test"][test],
        no_reservoir=fits["no_reservoir"][test],
    )
    errors = {f"{name}_nrmse": _nrmse(each, series.targets, test) for name, each in fits.items()}
    validation = _nrmse(fits["test"], series.targets, _parts(len(shares))[1])
    return errors | {"validation_nrmse": validation}


def _played(run: Procedure, drive: ParallelDrive, inputs: Floats, shares: Floats) -> Floats:
    """Steps × reads. Each group's median keeps out its cells that are stuck or have latched on."""
    bench, cells = run.bench, np.arange(drive.cells // GROUPS * GROUPS)
    gains, volts = _GAINS[cells % GROUPS], bench.profile.need("read.voltage")
    currents = np.empty((len(shares), 2 * GROUPS))

    def probe() -> Floats:
        found = bench.array.drive(cells, drive.probe_amplitude, drive.probe_width).conductance
        noisy = found * volts + drive.meter_noise * run.rng.standard_normal(len(cells))
        return np.asarray(np.median(noisy.reshape(-1, GROUPS), axis=0))

    for step, share in enumerate(shares):
        run.progress(step / len(shares), "playing the series")
        before, heights = probe(), np.abs(gains) * np.where(gains > 0, share, 1 - share)
        bench.array.drive(
            cells, drive.lowest + heights * (drive.highest - drive.lowest), drive.width
        )
        currents[step] = np.r_[before, probe()]
        bench.clock.sleep(drive.rest)
        run.record("states", step=step, input=inputs[step], currents=currents[step : step + 1])
    return currents


def _parts(count: int) -> tuple[slice, slice, slice]:
    """For training, validation and the test, in the order of time."""
    first, second = round(_TRAINING * count), round(_VALIDATION * count)
    return slice(_WASHOUT, first), slice(first, second), slice(second, count)


def _ridge(features: Floats, targets: Floats) -> Floats:
    """The predictions of ridge regression, with the penalty that does best in validation."""
    training, validation, _ = _parts(len(targets))
    spread, mean = features[training].std(axis=0), targets[training].mean()
    scaled = (features - features[training].mean(axis=0)) / np.where(spread > 0, spread, 1)
    taught = scaled[training]
    gram, moments = taught.T @ taught, taught.T @ (targets[training] - mean)
    penalties = [ridge * len(taught) * np.eye(len(gram)) for ridge in _RIDGES]
    fits: list[Floats] = [
        mean + scaled @ np.linalg.solve(gram + each, moments) for each in penalties
    ]
    return min(fits, key=lambda fit: _nrmse(fit, targets, validation))


def _nrmse(predicted: Floats, targets: Floats, part: slice) -> float:
    """The RMS error over the target's standard deviation, so guessing its mean scores 1."""
    return float(np.sqrt(np.mean((predicted[part] - targets[part]) ** 2)) / targets[part].std())
