"""What a fast read of a device must cover and resolve, from its profile."""

from instruments.core.profile import Profile
from instruments.core.sequences import FastReads, ReadStep, Sequence, SmuReads

_HEADROOM = 1.2
_WIDEST_RATIO = 100  # states further apart than this are resolved only to this ratio
_SIGNAL_TO_NOISE = 10  # of the lowest state


def fast_reads(profile: Profile, sequence: Sequence) -> FastReads:
    """A device with no conductance range is read on the range of its read compliance."""
    most = profile.read.compliance or profile.limits[profile.drive].current
    highest = profile.conductance[1] * max(_voltages(sequence)) if profile.conductance else 0.0
    return FastReads(min(_HEADROOM * highest, most) or most, most)


def smu_reads(profile: Profile) -> SmuReads:
    return SmuReads(profile.need("read.compliance"), integration=profile.read.time)


def tolerable_noise(profile: Profile, sequence: Sequence) -> float | None:
    """In amperes rms. None if the profile does not say what the device's states are."""
    if profile.conductance is None:
        return None
    lowest, highest = profile.conductance
    least = max(lowest, highest / _WIDEST_RATIO) * min(_voltages(sequence))
    return least / _SIGNAL_TO_NOISE


def _voltages(sequence: Sequence) -> list[float]:
    return [abs(step.voltage) for step in sequence.distinct if isinstance(step, ReadStep)] or [0.0]
