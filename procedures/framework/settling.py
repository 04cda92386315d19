"""The waits that many procedures share: for the temperature, and for a device after pulses."""

from collections.abc import Iterable

from instruments.core.profile import SETTLE_WIDTHS
from instruments.core.requests import Request
from instruments.safety.exposure import Exposure
from procedures.framework.parameters import OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.framework.procedure import Procedure


class AtTemperature(Procedure):
    presentation = Presentation(applies={"thermal": ("temperature",)})

    temperature = OptionalQuantity(
        "Bring the sample to this temperature before measuring",
        "degC",
        minimum=-273.15,
        automatic="left as it is",
    )

    def needs(self) -> tuple[str, ...]:
        return self.roles + (("thermal",) if self.temperature is not None else ())

    def plan(self) -> Iterable[Request]:
        if self.temperature is not None:
            self.bench.thermal.check(self.temperature)
        return ()

    def check(self) -> Exposure:
        if not self.bench.layout.array:
            return super().check()
        with self.bench.array.planning_at(self.temperature):
            return super().check()

    def reach_temperature(self) -> None:
        if self.temperature is not None:
            self.progress(0, "settling the temperature")
            self.bench.thermal.settle(self.temperature)
        elif self.bench.has("thermal"):
            self.bench.thermal.wait_until_steady()
        else:
            return
        self.sink.note_temperature()


class ReadsAfterPulses(Procedure):
    """Reads the lasting state, so it first lets what is volatile fade."""

    settle = Quantity(
        "Wait at 0 V between pulses and the next read",
        "s",
        minimum=0,
        automatic=f"{SETTLE_WIDTHS} times device.set.width",
    )

    def complete(self) -> None:
        super().complete()
        if self.settle is None:
            self.settle = self.bench.profile.settling_time
