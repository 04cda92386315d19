"""Turns the parameters that an earlier release stored into today's."""

from collections.abc import Mapping
from typing import Any

from instruments.core.profile import Profile
from labctl.plugins.procedures import all_procedures
from labctl.storage.reader import Run
from procedures.dc.former_names import FORMER_IV, FORMER_PULSE_IV, FormerNames, difference
from procedures.dc.iv import Iv
from procedures.dc.loops import PULSES, SWEEPS
from procedures.framework.parameters import BARE_M
from procedures.framework.procedure import Procedure
from procedures.pulsed.pulse_iv import PulseIv
from procedures.reliability.endurance import Endurance

Values = Mapping[str, Any]

_FORMER = {Iv: FORMER_IV, PulseIv: FORMER_PULSE_IV}
_PULSED_ENDURANCE = (*PULSES.levels, "set_width", "reset_width")


def is_from_earlier_release(run: Run) -> bool:
    return run.versions["labctl"].startswith(("0.1.", "0.2."))


def current_parameters(run: Run) -> dict[str, Any]:
    """The values with which today's procedure applies what the stored run applied."""
    # A run stores every parameter, set or not, so its names tell its age.
    if not any(name in run.parameters for each in _FORMER.values() for name in each.names):
        return run.parameters
    kind = all_procedures().get(run.procedure)
    if kind is None or not uses_former_names(kind, run.parameters):
        return run.parameters
    values = current_values(kind, run.parameters, Profile.model_validate(run.profile))
    if values.get("shape") == "bipolar":
        values.setdefault("first", "set")
    return dict.fromkeys(kind.declared()) | values


def uses_former_names(kind: type[Procedure], values: Values) -> bool:
    former = _former_names(kind)
    return former is not None and any(name in values for name in former.names)


def current_values(kind: type[Procedure], values: Values, profile: Profile) -> dict[str, Any]:
    """The values that apply today what these applied to such a device in labctl 0.2."""
    times = [name for name, parameter in kind.declared().items() if parameter.units == "s"]
    spelt = {name: _with_unit(value) if name in times else value for name, value in values.items()}
    former = _former_names(kind)
    return former.current(spelt, profile) if former else with_endurance_mode(kind, spelt)


def with_endurance_mode(kind: type[Procedure], values: Values) -> dict[str, Any]:
    """A DC condition used to choose the mode by itself."""
    if not issubclass(kind, Endurance):
        return dict(values)

    def has(*names: str) -> bool:
        return any(kind.declared()[name].convert(values.get(name)) is not None for name in names)

    implied = has(*SWEEPS.levels, *SWEEPS.limits) and not has("mode", *_PULSED_ENDURANCE)
    return {**values, "mode": "dc"} if implied else dict(values)


def change_text(old: Values, new: Values, profile: Profile) -> str:
    """A sentence that says what a migration changed, or nothing if the user would see none."""
    gone, come, caution = difference(old, new, profile)
    if not (gone or come):
        return ""
    change = f"{gone} is now {come or 'left out'}" if gone else f"{come} is added"
    return f"To apply what it did in labctl 0.2, {change}.{caution}"


def _former_names(kind: type[Procedure]) -> FormerNames | None:
    """A plug-in that only shares the name of a built-in procedure has none."""
    return next((names for own, names in _FORMER.items() if issubclass(kind, own)), None)


def _with_unit(time: object) -> object:
    """`10m` was read as 10 ms."""
    if isinstance(time, list):
        return [_with_unit(each) for each in time]
    return BARE_M.sub(r"\g<0>s", time) if isinstance(time, str) else time
