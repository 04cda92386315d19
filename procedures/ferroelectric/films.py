"""What measurements of a ferroelectric film share: the two heights, the area and the range."""

from typing import ClassVar

from instruments.core.errors import Refused
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import OptionalQuantity, Quantity
from procedures.framework.presentation import Presentation
from procedures.pulsed.triangles import range_for


class FilmMeasurement(Measurement):
    default_bench = "sim:k4200:fe-capacitor"
    roles: ClassVar[tuple[str, ...]] = ("digitiser",)

    amplitude = Quantity(
        "Highest voltage", "V", positive=True, automatic="the device's positive pulse"
    )
    negative_amplitude = Quantity(
        "Lowest voltage",
        "V",
        automatic="minus amplitude if that is given, else the device's negative pulse",
    )
    current_range = Quantity(
        "Largest current to expect",
        "A",
        positive=True,
        automatic="from the area and the rise time; 10 mA for a device that conducts",
    )
    presentation = Presentation(captions={"area": "Area (m²)"})

    area = OptionalQuantity(
        "Area of the electrode in m², such as 1e-8 for 100 µm × 100 µm",
        positive=True,
        maximum=1e-3,
        profile="area",
    )

    def rise_time(self) -> float:
        """From 0 V to the highest voltage, in what is recorded."""
        raise NotImplementedError

    def complete(self) -> None:
        given, profile = self.values(), self.bench.profile
        if given["amplitude"] is None:
            lower, higher = sorted(profile.need(f"{kind}.amplitude") for kind in ("set", "reset"))
            self.amplitude = higher
        else:
            lower = -self.amplitude
        if given["negative_amplitude"] is None:
            self.negative_amplitude = lower
        if self.negative_amplitude >= 0:
            raise Refused("negative_amplitude must be below 0 V. Give it a minus sign.")
        expected = range_for(profile, self.area or profile.area, self.rise_time())
        self.current_range = self.current_range or expected
