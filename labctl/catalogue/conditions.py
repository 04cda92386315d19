"""Conditions on runs as people type them, such as `sample=W3` or `set_voltage_V<-0.9`."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, timedelta
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from instruments.core.errors import Refused
from instruments.core.units import scale_to
from labctl.catalogue.listed_runs import ListedRun
from labctl.catalogue.variables import Variable, variable
from labctl.storage.labels import amount_of, number_in

_CONDITION = re.compile(r"\s*([^\W\d][\w-]*)\s*(<=|>=|!=|==|=|<|>|~)\s*(.*?)\s*", re.DOTALL)
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DATE = re.compile(r"\d{4}(-(0[1-9]|1[0-2])(-[0-3]\d(T\d\d(:\d\d(:\d\d)?)?)?)?)?")
_WITH_UNIT = re.compile(r"(.*[\d.])\s*([^\W\d]+/\S+)")
_DAYS_AGO = {"today": 0, "yesterday": 1}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_SAME_TEMPERATURE = 1.0  # kelvin

Test = Callable[[Any], bool]


class RunCondition(NamedTuple):
    name: str
    sign: str
    text: str

    @classmethod
    def parse(cls, word: str) -> "RunCondition | None":
        match = _CONDITION.fullmatch(word)
        return match and cls(match[1].replace("-", "_"), match[2].replace("==", "="), match[3])

    def met_by(self, runs: Sequence[ListedRun]) -> list[bool]:
        """A run that lacks the value meets only `NAME=` and `NAME!=VALUE`."""
        found = variable(runs, "start_time" if self.name == "date" else self.name)
        if not self.text and self.sign not in ("=", "!="):
            raise Refused(f"'{self}' has no value. Put one after {self.sign}.")
        try:
            test = self._test(found)
        except Refused as refusal:
            raise Refused(f"In '{self}': {refusal}") from None

        def holds(value: Any) -> bool:
            if not self.text or value is None:
                return not self.text and value in (None, "")
            return any(map(test, value)) if isinstance(value, list) else test(value)

        return [holds(value) != (self.sign == "!=") for value in found.values]

    def __str__(self) -> str:
        return "".join(self)

    def _test(self, found: Variable) -> Test:
        if not self.text or self.sign == "~":
            part = self.text.casefold()
            return lambda value: part in str(value).casefold()
        if found.name == "start_time":
            return self._of_dates()
        kinds = {type(each) for value in found.values for each in _listed(value)} - {type(None)}
        if kinds == {bool}:
            if self.sign in _ORDER or (truth := _TRUTHS.get(self.text.lower())) is None:
                raise Refused(f"{self.name} is true or false. Write {self.name}=true.")
            return lambda value: value is truth
        if self.sign in _ORDER:
            if kinds and not kinds & {int, float}:
                raise Refused(f"{self.name} is not a number in these runs. Use = or ~.")
            return self._of_order(_number(self.text, found.unit))
        return self._of_equality(found, only_numbers=bool(kinds) and kinds <= {int, float})

    def _of_order(self, bound: float) -> Test:
        compare = _ORDER[self.sign]
        return lambda value: (
            type(value) in (int, float)
            and compare(bound if math.isclose(value, bound) else value, bound)
        )

    def _of_equality(self, found: Variable, only_numbers: bool) -> Test:
        """Commas part choices, and `*` stands for any text. No other mark is special."""
        choices, numbers = [part.strip() for part in self.text.split(",")], []
        for choice in choices:
            with suppress(*() if only_numbers else (Refused,)):
                numbers.append(_number(choice, found.unit))
        texts = {self.text, *choices}
        patterns = [re.sub(r"([\[?])", r"[\1]", each) for each in texts if "*" in each]
        margin = _SAME_TEMPERATURE if found.name == "temperature_degC" else 0.0

        def test(value: Any) -> bool:
            if type(value) in (int, float):
                return any(math.isclose(value, each, abs_tol=margin) for each in numbers)
            return str(value) in texts or any(fnmatchcase(str(value), each) for each in patterns)

        return test

    def _of_dates(self) -> Test:
        """A date stands for its whole span, by the clock of the computer that measured."""
        wanted = self.text.replace(" ", "T")
        if wanted in _DAYS_AGO:
            wanted = (date.today() - timedelta(_DAYS_AGO[wanted])).isoformat()
        if not _DATE.fullmatch(wanted):
            raise Refused("Write a date like 2027-01, 2027-01-31 or 2027-01-31T14:30, or today.")
        compare = _ORDER.get(self.sign, operator.eq)
        return lambda value: bool(compare(value[: len(wanted)], wanted))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _number(text: str, unit: str) -> float:
    unit = {"share": "", "m²": "m2"}.get(unit, unit)
    if unit == "m2":
        return float(getattr(amount_of("area", text), "number", math.nan))
    if unit.endswith("/cm²") and (parts := _WITH_UNIT.fullmatch(text)):
        si_unit = f"{unit[-5]}/m2"
        if (typed := scale_to(si_unit, parts[2])) and (own := scale_to(si_unit, unit)):
            return number_in(parts[1], "") * typed.factor / own.factor
    # The unit of a plug-in's setting is not known, and a user's own may be one such as sccm.
    amount = amount_of("", text)
    if amount and amount.unit and unit in (amount.unit, ""):
        return amount.number / (100 if amount.unit == "%" and not unit else 1)
    return number_in(text, unit)
