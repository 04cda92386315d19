"""How a procedure and its parameters are offered to a person, as in the window's forms."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from instruments.core.errors import unknown

FEATURES = ("gate", "array", "thermal")
"""What a bench may lack: a device with a gate, a switched array, or a temperature source."""


@dataclass(frozen=True)
class Presentation:
    """How the window offers a procedure. Set it as the class's `presentation`.

    `common` lists the parameters to show first, and the rest fold away. `captions` replaces a
    parameter's name on screen. `applies` lists the parameters that matter only under a condition:
    `"mode=dc"`, `"shape=single|double"`, or a bench that has a `"gate"`, `"array"` or `"thermal"`.
    """

    title: str = ""
    group: str = ""
    common: tuple[str, ...] | None = None
    applies: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    captions: Mapping[str, str] = field(default_factory=dict)

    def caption(self, name: str) -> str:
        words = name.replace("_", " ")
        return self.captions.get(name, words[:1].upper() + words[1:])

    def inapplicable(self, words: Mapping[str, str], lacking: Collection[str] = ()) -> set[str]:
        """`words` holds the values as text. A condition on a value that is not known is met."""
        found: set[str] = set()
        for condition, names in self.applies.items():
            subject, is_a_value, wanted = condition.partition("=")
            if is_a_value:
                fails = subject in words and words[subject].lower() not in wanted.lower().split("|")
            else:
                fails = subject in lacking
            found.update(names if fails else ())
        return found

    def check(self, parameters: Collection[str]) -> None:
        """Refuse a name that is no parameter, as a slip would otherwise go unseen."""
        named = [*(self.common or ()), *self.captions]
        for condition, names in self.applies.items():
            named += names if condition in FEATURES else (condition.partition("=")[0], *names)
        for name in named:
            if name not in parameters:
                raise unknown("parameter", name, parameters)


def merged_conditions(each: Iterable[Presentation]) -> dict[str, tuple[str, ...]]:
    merged: dict[str, tuple[str, ...]] = {}
    for presentation in each:
        for condition, names in presentation.applies.items():
            merged[condition] = merged.get(condition, ()) + tuple(names)
    return merged
