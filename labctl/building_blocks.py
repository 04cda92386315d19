"""Names from the lower layers that users import from `labctl`."""

from instruments.bench import Bench
from instruments.core.errors import Aborted, InstrumentError, LabctlError, OutputsUnknown, Refused
from instruments.core.requests import Acquisition, Bias, PulseTrain, Sampling, Spot, Sweep, Waveform
from instruments.core.roles import Readings, Status, Tile
from procedures.arrays.write_verify import NominalPulses
from procedures.framework.measurement import Measurement
from procedures.framework.parameters import (
    Choice,
    Count,
    Flag,
    OptionalQuantity,
    Quantities,
    Quantity,
)
from procedures.framework.procedure import Procedure
from procedures.framework.streams import Column, Plot
from simulated_backends.circuit.sample import Drive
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
