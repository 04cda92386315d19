"""Names from the lower layers that users import from `labctl`."""

from instruments.bench import Bench
from instruments.errors import Aborted, InstrumentError, LabctlError, OutputsUnknown, Refused
from instruments.requests import Acquisition, Bias, PulseTrain, Sampling, Spot, Sweep, Waveform
from instruments.roles import Readings, Status, Tile
from procedures.base import Procedure
from procedures.measurement import Measurement
from procedures.parameters import Choice, Count, Flag, OptionalQuantity, Quantities, Quantity
from procedures.streams import Column, Plot
from procedures.write_verify import NominalPulses
from simulated_backends.circuit import Drive
from simulated_backends.devices.base import DeviceModel, Noise
from simulated_backends.emulators.base import Emulator, Reply

__all__ = [
    "Aborted",
    "Acquisition",
    "Bench",
    "Bias",
    "Choice",
    "Column",
    "Count",
    "DeviceModel",
    "Drive",
    "Emulator",
    "Flag",
    "InstrumentError",
    "LabctlError",
    "Measurement",
    "Noise",
    "NominalPulses",
    "OptionalQuantity",
    "OutputsUnknown",
    "Plot",
    "Procedure",
    "PulseTrain",
    "Quantities",
    "Quantity",
    "Readings",
    "Refused",
    "Reply",
    "Sampling",
    "Spot",
    "Status",
    "Sweep",
    "Tile",
    "Waveform",
]
