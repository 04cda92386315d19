"""The gate voltages with which a cell in series with a transistor (1T1R) is set and reset."""

from procedures.framework.measurement import Measurement
from procedures.framework.parameters import OptionalQuantity
from procedures.framework.presentation import Presentation


class SwitchingGates(Measurement):
    presentation = Presentation(applies={"gate": ("set_gate", "reset_gate")})
    sets_own_gate = True

    set_gate = OptionalQuantity(
        "Gate voltage of a select transistor while setting", "V", automatic="device.set.gate"
    )
    reset_gate = OptionalQuantity(
        "Gate voltage while resetting", "V", automatic="device.reset.gate"
    )
