"""What measurements of a transistor have in common."""

from typing import ClassVar

from instruments.core.errors import Refused
from instruments.core.requests import Bias
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import Quantity


class GatedMeasurement(Measurement):
    default_bench: ClassVar[str] = "sim:b1500:transistor"
    roles = ("smu",)

    compliance = Quantity(
        "Limit of the drain current", "A", positive=True, profile="set.compliance"
    )

    def complete(self) -> None:
        _ = self.gate  # a device with none is refused for that, before any lesser reason

    @property
    def drain(self) -> str:
        return self.bench.profile.drive

    @property
    def gate(self) -> str:
        if self.bench.profile.gate is None:
            raise Refused(
                f"{self.name} needs a device with a gate. Name that terminal as device.gate in "
                "the bench file, or choose a transistor such as sim:b1500:transistor."
            )
        return self.bench.profile.gate

    @property
    def gate_compliance(self) -> float:
        return self.bench.limiter.limits(self.gate).current

    def drain_bias(self, voltage: float) -> Bias:
        return Bias(self.drain, voltage, self.compliance)
