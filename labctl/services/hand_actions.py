"""What is done to a device by hand, and the run that each action stands for."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from instruments.core.errors import Refused
from instruments.core.profile import Profile
from instruments.core.units import format_quantity
from labctl.analysis.core.registry import all_analyses
from labctl.plugins.procedures import find_procedure
from labctl.services.jobs import QueuedRun
from labctl.storage.labels import Labels
from procedures.framework.parameters import Count, Parameter, Quantity

_SWEEP_POINTS = 51
_RECIPE_CYCLES = 5
_READS = 4  # their scatter tells a current from the meter's noise


class Action(NamedTuple):
    title: str
    key: str
    hint: str
    values: Mapping[str, Parameter[Any]]  # their descriptions are their captions


def _sweep(way: str) -> dict[str, Parameter[Any]]:
    return {
        "voltage": Quantity("Sweep to", "V", profile=f"{way}.voltage"),
        "compliance": Quantity("Compliance", "A", positive=True, profile=f"{way}.compliance"),
    }


def _pulses(way: str) -> dict[str, Parameter[Any]]:
    return {
        "amplitude": Quantity("Amplitude", "V", profile=f"{way}.amplitude"),
        "width": Quantity("Width", "s", positive=True, profile=f"{way}.width"),
        "pulses": Count("Pulses", 1),
    }


# R is the harmless one of the two that begin with it.
ACTIONS = {
    "contact": Action("Check contact", "C", "See whether the probes have landed", {}),
    "form": Action("Form", "F", "Sweep a pristine cell up to the compliance", _sweep("forming")),
    "set": Action("Set", "S", "Sweep there and back, to the low resistance", _sweep("set")),
    "reset": Action("Reset", "E", "Sweep there and back, to erase the cell", _sweep("reset")),
    "read": Action(
        "Read",
        "R",
        "Measure the resistance",
        {"voltage": Quantity("Read at", "V", profile="read.voltage")},
    ),
    "set pulse": Action("Set pulse", "P", "Potentiate with pulses, then read", _pulses("set")),
    "reset pulse": Action("Reset pulse", "D", "Depress with pulses, then read", _pulses("reset")),
}


def default_text(parameter: Parameter[Any], profile: Profile) -> str:
    """Empty if the device's profile has no such value."""
    value = profile.get(parameter.profile) if parameter.profile else parameter.default
    return "" if value is None else parameter.text(value)


def is_switched_by_sweeps(profile: Profile) -> bool:
    """A synaptic transistor is not, as it is read on its drain and written on its gate."""
    return profile.pulse_terminal == profile.drive


def warm_up() -> None:
    """Imports what the first action would otherwise wait for."""
    find_procedure("read")
    all_analyses()


class HandValues(NamedTuple):
    """What was typed beside each action. The device's profile supplies the rest."""

    typed: Mapping[str, Mapping[str, str]]
    profile: Profile
    cell: str = ""  # of an array behind a matrix

    def job(self, action: str, labels: Labels) -> QueuedRun:
        """Raises Refused if one of its values is missing or wrong."""
        return self._job(*self._settings(action), labels)

    def loops(self, labels: Labels, first: str) -> QueuedRun:
        """Set and Reset as one run of several cycles, which gives all the switching figures."""
        values = {"first": first, "points": str(_SWEEP_POINTS), "cycles": str(_RECIPE_CYCLES)}
        halves: dict[str, str] = {}
        for way in ("set", "reset"):
            _, sweep = self._settings(way)
            halves |= {f"{way}_voltage": sweep["stop"], f"{way}_compliance": sweep["compliance"]}
        return self._job("iv", halves | values, labels)

    def profile_as_typed(self) -> Profile:
        """With the voltages beside Set and Reset, which tell the two apart in stored sweeps."""
        changes = {}
        for way in ("set", "reset"):
            with suppress(Refused):
                volts = self._number(way, "voltage")
                changes[way] = getattr(self.profile, way).model_copy(update={"voltage": volts})
        return self.profile.model_copy(update=changes)

    def _job(self, procedure: str, values: dict[str, str], labels: Labels) -> QueuedRun:
        cell = {"cell": self.cell} if self.cell else {}
        return QueuedRun(find_procedure(procedure), values | cell, labels)

    def _settings(self, action: str) -> tuple[str, dict[str, str]]:
        if action == "contact":
            return "contact", {}
        if action in ("form", "set", "reset") and not is_switched_by_sweeps(self.profile):
            raise Refused(
                f"This device is switched on its {self.profile.pulse_terminal}, which these sweeps "
                "do not reach. Use Set pulse and Reset pulse."
            )
        own = {name: self._text(action, name) for name in ACTIONS[action].values}
        if action == "reset":
            self._refuse_setting_unprotected()
        if action in ("set", "reset"):
            self._refuse_the_wrong_gate(action)
            sweep = {"stop": own["voltage"], "compliance": own["compliance"]}
            return "iv", sweep | {"shape": "double", "points": str(_SWEEP_POINTS)}
        read = {"read_voltage": self._text("read", "voltage")}
        if action == "form":
            return "forming", {"stop": own["voltage"], "compliance": own["compliance"]} | read
        if action == "read":
            return "read", read | {"reads": str(_READS)}
        way, other = ("set", "reset") if action == "set pulse" else ("reset", "set")
        values = {f"{way}_{name}": text for name, text in own.items()} | {f"{other}_pulses": "0"}
        # The other train is empty, but `pulse` still wants its values.
        for name in ("amplitude", "width"):
            given = self.typed.get(f"{other} pulse", {}).get(name)
            if given or self.profile.get(f"{other}.{name}") is None:
                values[f"{other}_{name}"] = given or own[name]
        return "pulse", values | read | {"pulses_per_read": own["pulses"]}

    def _text(self, action: str, name: str) -> str:
        title, parameter = ACTIONS[action].title, ACTIONS[action].values[name]
        text = self.typed.get(action, {}).get(name) or default_text(parameter, self.profile)
        if reason := mistake_in(parameter, text):
            raise Refused(f"{title}, {name}: {reason}")
        if (value := parameter.convert(text)) is None:
            raise Refused(f"Type the {name} for {title} first.")
        return parameter.text(value)

    def _number(self, action: str, name: str) -> float:
        return float(ACTIONS[action].values[name].parse(self._text(action, name)))

    def _refuse_the_wrong_gate(self, action: str) -> None:
        """A sweep's sign chooses the gate voltage, which is what limits a 1T1R cell's current."""
        volts = self._number(action, "voltage")
        if self.profile.select_gate and (way := self.profile.way_of(volts)) != action:
            raise Refused(
                f"On this bench, {format_quantity(volts, 'V')} gets the gate voltage of a {way}. "
                "Change the sign, or give the set and reset voltages in the Set-up tab, under "
                "Device."
            )

    def _refuse_setting_unprotected(self) -> None:
        """A slip of the sign would set the cell under the high compliance of its reset."""
        volts, limit = self._number("reset", "voltage"), self._number("reset", "compliance")
        sets, safe = self.profile.set.voltage, self.profile.set.compliance
        if (sets or 0.0) * (self.profile.reset.voltage or 0.0) > 0:  # a unipolar cell
            return
        with suppress(Refused):
            sets = sets or self._number("set", "voltage")
        with suppress(Refused):
            safe = safe or self._number("set", "compliance")
        if sets and safe and volts * sets > 0 and limit > safe:
            raise Refused(
                f"{format_quantity(volts, 'V')} would set this device, and under the reset's "
                f"{format_quantity(limit, 'A')}. Change the sign, or lower the compliance to "
                f"{format_quantity(safe, 'A')}. For a unipolar cell, give both voltages in the "
                "Set-up tab, under Device."
            )


def mistake_in(parameter: Parameter[Any], text: str) -> str:
    try:
        parameter.convert(text)
    except Refused as error:
        return str(error).removeprefix(f"{parameter.name}: ")
    return ""
