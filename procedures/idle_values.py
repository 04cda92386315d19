"""Refuses a value that would have no effect, such as a ramp for a method that has none."""

from collections.abc import Mapping
from typing import Any

from instruments.core.errors import Refused
from procedures.framework.procedure import Procedure


class RefusesIdleValues(Procedure):
    """A parameter's own default is always accepted, since every stored run holds it."""

    @classmethod
    def idle(cls, values: Mapping[str, Any]) -> dict[str, str]:
        """The parameters that these values leave with no effect, and why, as "without a file"."""
        raise NotImplementedError

    @classmethod
    def without_idle_values(cls, given: Mapping[str, Any], **automatic: object) -> dict[str, Any]:
        """`automatic` holds the values that the bench would choose."""
        idle = cls._set_in_vain(given, automatic)
        return {name: value for name, value in given.items() if name not in idle}

    def refuse_idle_values(self) -> None:
        for name, why in self._set_in_vain(self.values(), {}).items():
            raise Refused(f"{name} has no effect {why}. Change that, or leave {name} out.")

    @classmethod
    def _set_in_vain(
        cls, given: Mapping[str, Any], automatic: Mapping[str, object]
    ) -> dict[str, str]:
        declared, values = cls.declared(), {}
        for name, parameter in declared.items():
            value = parameter.convert(given.get(name))
            values[name] = automatic.get(name, parameter.default) if value is None else value
        idle = cls.idle(values)
        return {name: why for name, why in idle.items() if values[name] != declared[name].default}
