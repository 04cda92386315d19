"""Names from the lower layers that users import from `labctl`."""

from instruments.bench import Bench
from instruments.errors import Aborted, InstrumentError, LabctlError, OutputsUnknown, Refused
from instruments.requests import Acquisition, Bias, PulseTrain, Sampling, Spot, Sweep
from instruments.roles import Status, Tile
from procedures.base import Procedure
from procedures.measurement import Measurement
from procedures.parameters import Choice, Count, Flag, OptionalQuantity, Quantities, Quantity
from procedures.streams import Column, Plot
from procedures.write_verify import NominalPulses

__all__ = [
    "Aborted",
    "Acquisition",
    "Bench",
    "Bias",
    "Choice",
    "Column",
    "Count",
    "Flag",
    "InstrumentError",
    "LabctlError",
    "Measurement",
    "NominalPulses",
    "OptionalQuantity",
    "OutputsUnknown",
    "Plot",
    "Procedure",
    "PulseTrain",
    "Quantities",
    "Quantity",
    "Refused",
    "Sampling",
    "Spot",
    "Status",
    "Sweep",
    "Tile",
]
