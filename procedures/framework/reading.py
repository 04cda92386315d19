"""Measurements that follow a device's state by reading it at one voltage."""

from numpy.typing import ArrayLike

from instruments.core.errors import Refused
from instruments.core.requests import Acquisition, Spot
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import Quantity
from procedures.framework.streams import AMPERES, SIEMENS, STATUS, TIME, VOLTS, Column


class ReadingMeasurement(Measurement):
    read_voltage = Quantity("Voltage of each read", "V", profile="read.voltage")
    read_compliance = Quantity(
        "Current limit of each read", "A", positive=True, profile="read.compliance"
    )
    read_delay = Quantity("Wait at the read voltage before the reading", "s", "10 ms", minimum=0)
    integration = Quantity("Integration time of a read", "s", "1 ms", positive=True)

    def read_request(self) -> Spot:
        if self.read_voltage == 0:
            raise Refused("read_voltage is 0 V, which gives no conductance. Use a small voltage.")
        return Spot(
            self.bench.profile.drive,
            self.read_voltage,
            self.read_compliance,
            self.read_delay,
            self.biased,
            Acquisition(integration=self.integration),
        )

    def read_columns(self, **own: Column) -> dict[str, Column]:
        read = {"voltage": VOLTS, "current": AMPERES, "conductance": SIEMENS, "status": STATUS}
        return {"time": TIME} | own | read | self.bias_columns()

    def read(self, since: float) -> dict[str, ArrayLike]:
        """One row of `read_columns`, with its time counted from `since` on the bench's clock."""
        request = self.read_request()
        reading = self.bench.smu.spot(request)
        current = reading.current[request.terminal]
        return {
            "time": reading.time - since,
            "voltage": reading.voltage,
            "current": current,
            "conductance": current / request.voltage,
            "status": reading.status,
            **self.bias_currents(reading),
        }
