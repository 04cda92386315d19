"""The last values of each form, and its presets, as this release and earlier ones kept them."""

from typing import NamedTuple

from instruments.core.profile import Profile
from labctl.gui.memory import Memory
from labctl.running.migration import change_text, current_values
from procedures.framework.procedure import Procedure


class Saved(NamedTuple):
    values: dict[str, str]
    is_old: bool = False  # kept by labctl 0.2, where some words meant something else
    sweep: tuple[str, str] = ("", "")  # a parameter, and the values that it takes in turn

    def on(self, kind: type[Procedure], profile: Profile) -> tuple[dict[str, str], str]:
        """Old values as today's for this device, and a sentence about what changed."""
        new, declared = current_values(kind, self.values, profile), kind.declared()
        texts = {
            name: value if isinstance(value, str) else declared[name].text(value)
            for name, value in new.items()
        }
        return texts, change_text(self.values, new, profile)


class SavedValues:
    """Old values have keys of their own, and stay until the user replaces or deletes them."""

    def __init__(self, memory: Memory, procedure: str) -> None:
        self._memory = memory
        self._last, self._old_last = f"forms/{procedure}", f"values/{procedure}"
        self._named, self._old_named = f"form presets/{procedure}", f"presets/{procedure}"
        self._sweeps = f"preset sweeps/{procedure}"

    def last(self) -> Saved:
        if (values := self._memory.get(self._last, None)) is not None:
            return Saved(values)
        values = self._memory.get(self._old_last, {})
        return Saved(values, is_old=bool(values))

    def keep_last(self, saved: Saved) -> None:
        if saved.is_old:
            self._memory.set(self._old_last, saved.values)
        self._memory.set(self._last, None if saved.is_old else saved.values)

    def presets(self) -> dict[str, Saved]:
        sweeps = self._memory.get(self._sweeps, {})
        return {
            name: Saved(values, key == self._old_named, tuple(sweeps.get(name, ("", ""))))
            for key in (self._old_named, self._named)
            for name, values in self._memory.get(key, {}).items()
        }

    def keep_preset(self, name: str, saved: Saved) -> None:
        for key, part in ((self._named, saved.values), (self._sweeps, saved.sweep)):
            self._memory.set(key, self._memory.get(key, {}) | {name: part})

    def delete_preset(self, name: str) -> None:
        for key in (self._old_named, self._named, self._sweeps):
            if name in (presets := self._memory.get(key, {})):
                del presets[name]
                self._memory.set(key, presets)
