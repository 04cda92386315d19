"""A procedure's parameters as fields, made from its declaration."""

from collections.abc import Mapping
from contextlib import suppress

from instruments.core.errors import Refused
from labctl.benches.bench_file import BenchSpec
from labctl.gui.fields import Fields
from procedures.framework.procedure import Procedure
from procedures.idle_values import RefusesIdleValues


class Form(Fields):
    def __init__(self, kind: type[Procedure], *, with_reasons: bool = True) -> None:
        self.kind = kind
        super().__init__(kind.declared(), kind.presented(), with_reasons=with_reasons)

    def suit(self, bench: BenchSpec) -> None:
        """Hide the fields that mean nothing on this bench."""
        has = {
            "gate": bench.layout.profile.gate or len(bench.layout.profile.limits) > 1,
            "array": bench.layout.array,
            "thermal": any("thermal" in each.spec.roles for each in bench.instruments()),
        }
        self.lack({feature for feature, present in has.items() if not present})

    def _inapplicable(self, words: Mapping[str, str]) -> set[str]:
        found = super()._inapplicable(words)
        if issubclass(self.kind, RefusesIdleValues):
            with suppress(Refused):  # a value is half typed
                values = {name: p.convert(words.get(name)) for name, p in self.parameters.items()}
                found |= self.kind.idle(values).keys()
        return found
