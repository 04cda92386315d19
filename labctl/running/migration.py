"""Turns the parameters that an earlier release stored into today's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from instruments.bench import Bench
from instruments.core.profile import Profile
from instruments.safety.context import Bursts
from labctl.plugins.procedures import all_procedures
from labctl.storage.checkpoints import State
from labctl.storage.reader import Run, load
from procedures.arrays.program import Program
from procedures.dc.former_names import FORMER_IV, FORMER_PULSE_IV, FormerNames, difference
from procedures.dc.impedance import Impedance
from procedures.dc.iv import Iv
from procedures.dc.loops import PULSES, SWEEPS
from procedures.framework.parameters import BARE_M
from procedures.framework.procedure import Procedure
from procedures.idle_values import RefusesIdleValues
from procedures.pulsed.pulse import Pulse
from procedures.pulsed.pulse_iv import PulseIv
from procedures.reliability.endurance import Endurance
from procedures.synaptic.stdp import Stdp

Values = Mapping[str, Any]

_UNSTORED_CYCLES = 3  # one under way, and those whose rows had not reached the disk
_FORMER = {Iv: FORMER_IV, PulseIv: FORMER_PULSE_IV}
_PULSED_ENDURANCE = (*PULSES.levels, "set_width", "reset_width")
_FIXED_SIGMA_LIMIT = 0.2
_UNCORRECTED = {"open_capacitance": 0.0}


def is_from_earlier_release(run: Run) -> bool:
    return run.versions["labctl"].startswith(("0.1.", "0.2."))


def current_parameters(run: Run) -> dict[str, Any]:
    """The values with which today's procedure applies what the stored run applied."""
    for own in (Endurance, Program):
        if run.procedure == own.name and "settle" in run.parameters and "plugin" not in run.summary:
            defaults = {name: each.default for name, each in own.declared().items()}
            return defaults | own.without_idle_values(run.parameters)
    if run.procedure == Impedance.name and "fast_capacitance" in run.parameters:
        return _UNCORRECTED | run.parameters
    if run.procedure == "bayesnn" and "sigma_limit" not in run.parameters:
        return {**run.parameters, "sigma_limit": _FIXED_SIGMA_LIMIT}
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


def pulses_around_old_checkpoint(run: Run, state: State) -> tuple[Bursts, Bursts]:
    """The most pulses that a run of labctl 0.2 gave before its checkpoint, and after it.

    It noted no bursts, so they are worked out from what it did store. Those of an array's cells
    cannot be.
    """
    before = after = 0
    if "cycles" in state and "uncounted" in state and run.parameters.get("mode") == "pulsed":
        each = 2 * (1 + run.parameters["verify"])
        before = each * int(state["cycles"] + state["uncounted"])
        if not run.cost:  # it was killed, up to two seconds after the checkpoint
            read = load(run.path).streams["endurance"]["cycle"].max(initial=0)
            after = each * (max(int(read - state["cycles"]), 0) + _UNSTORED_CYCLES)
    if run.parameters.get("cell") is not None or "relay_operations" in run.cost:
        before = 0
    elif run.cost:
        before = max(before, run.cost.get("pulses", 0))
    return np.array([[0, before]]), np.array([[0, after]])


def uses_former_names(kind: type[Procedure], values: Values) -> bool:
    former = _former_names(kind)
    return former is not None and any(name in values for name in former.names)


def current_values(kind: type[Procedure], values: Values, profile: Profile) -> dict[str, Any]:
    """The values that apply today what these applied to such a device in labctl 0.2."""
    times = [name for name, parameter in kind.declared().items() if parameter.units == "s"]
    spelt = {name: _with_unit(value) if name in times else value for name, value in values.items()}
    if issubclass(kind, Impedance):
        return _UNCORRECTED | spelt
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


def still_accepted(kind: type[Procedure], values: Values, bench: Bench) -> dict[str, Any]:
    """A plan's values, without those that do nothing, and with both amplitudes where one has the
    other sign than the profile's. They apply the same."""
    kept = dict(values)
    if issubclass(kind, RefusesIdleValues):
        known = {"mode": Endurance.usual_mode(bench)} if issubclass(kind, Endurance) else {}
        kept = kind.without_idle_values(kept, **known)
    if issubclass(kind, Pulse | Stdp | Endurance):
        given = {name: kind.declared()[name].convert(kept.get(name)) for name in PULSES.levels}
        if PULSES.opposed(given, bench.profile):
            missing = (name for name in given if given[name] is None)
            kept |= {name: bench.profile.get(name.replace("_", ".")) for name in missing}
    return kept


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
