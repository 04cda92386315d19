"""What a fit finds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from instruments.core.roles import Floats
from labctl.analysis.core.series import rms
from labctl.twins.data.retention_data import RetentionCurve
from labctl.twins.data.traces import StimulusResponse
from labctl.twins.parameters import changed
from simulated_backends.devices.base import DeviceModel

_CLOSE_SHARE, _CLOSE_DECADES = 0.05, 0.15  # good enough, however little the data scatter


class TwinAgreement(NamedTuple):
    """Distances are RMS: shares of the range for pulses, and otherwise decades of current."""

    trace: StimulusResponse
    curve: Floats  # the twin without variability

    @property
    def residuals(self) -> Floats:
        return self.trace.compared(self.trace.mean_curve) - self.trace.compared(self.curve)

    @property
    def misfit(self) -> float:
        return rms(self.residuals)

    @property
    def scatter(self) -> float:
        trace, repeats = self.trace, len(self.trace.readings)
        about_mean = rms(trace.compared(trace.readings) - trace.compared(trace.mean_curve))
        return about_mean * float(np.sqrt(repeats / (repeats - 1))) if repeats > 2 else about_mean

    @property
    def is_poor(self) -> bool:
        close = _CLOSE_SHARE if self.trace.is_pulsed else _CLOSE_DECADES
        return not np.isfinite(self.curve).all() or self.misfit > max(self.scatter, close)


class RetentionFit(NamedTuple):
    """Distances are RMS, as shares of the conductance."""

    curves: list[RetentionCurve]
    fitted: list[Floats]
    misfit: float
    scatter: float

    @property
    def is_poor(self) -> bool:
        return not self.misfit <= max(2 * self.scatter, _CLOSE_SHARE)


@dataclass
class Twin:
    model: DeviceModel
    fitted: list[str] = field(default_factory=list)  # names of parameters
    comparisons: list[TwinAgreement] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # sentences for the preset's basis
    retention: RetentionFit | None = None

    def adopt(self, values: dict[str, Any]) -> None:
        self.model = changed(self.model, values)
        self.fitted += [name for name in values if name not in self.fitted]
