"""The DC sweep with which a device's profile sets or resets it."""

from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.requests import Sweep

_SWEEP_POINTS = 51
_SWEEP_DELAY = 10e-3


def switching_sweep(profile: Profile, way: str) -> Sweep:
    """`way` is "set" or "reset"."""
    if profile.pulse_terminal != profile.drive:
        raise Refused(
            f"This device is programmed by pulses on '{profile.pulse_terminal}'. "
            "Give their number, such as pulses=10."
        )
    stop, compliance = profile.need(f"{way}.voltage"), profile.need(f"{way}.compliance")
    return Sweep(profile.drive, 0, stop, _SWEEP_POINTS, compliance, double=True, delay=_SWEEP_DELAY)
