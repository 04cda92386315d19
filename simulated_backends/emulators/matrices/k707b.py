"""A Keithley 707B with six 8 × 12 cards. It knows the statements of TSP that switch, not Lua."""

import re
from collections.abc import Callable, Iterator

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.matrices.base import Crosspoints, MatrixEmulator
from simulated_backends.emulators.scpi import PROGRAM_RUNTIME, PROGRAM_SYNTAX, Answer, ScpiError

_ROWS, _SLOTS, _COLUMNS = "ABCDEFGH", 6, 12
_RULES = ("OFF", "BREAK_BEFORE_MAKE", "MAKE_BEFORE_BREAK")
_LIST = r"""\(\s*(?:"([^"]*)"|'([^']*)')\s*\)"""
_NUMBER = "{:.5e}".format


def _name(relay: tuple[int, int]) -> str:
    slot, column = divmod(relay[1] - 1, _COLUMNS)
    return f"{slot + 1}{_ROWS[relay[0] - 1]}{column + 1:02d}"


_RELAYS = {
    _name((row, output)): (row, output)
    for row in range(1, len(_ROWS) + 1)
    for output in range(1, _SLOTS * _COLUMNS + 1)
}


def _channels(text: str, whole_slots: bool) -> Crosspoints:
    names = []
    for item in map(str.strip, re.split("[,;]", text)):
        first, _, last = item.partition(":")
        if item in _RELAYS:
            names.append(item)
        elif whole_slots and (slot := re.fullmatch("allslots|slot([1-6])", item)):
            names += [name for name in _RELAYS if slot[1] in (None, name[0])]
        elif first in _RELAYS and last in _RELAYS and first[0] == last[0] and first <= last:
            names += [name for name in _RELAYS if first <= name <= last]
        else:
            raise ScpiError(PROGRAM_RUNTIME)
    return {_RELAYS[name] for name in names}


class Keithley707BEmulator(MatrixEmulator):
    identity = "Keithley Instruments Inc., Model 707B, SIMULATED, 01.11a"

    def __init__(self, circuit: Circuit, clock: Clock) -> None:
        super().__init__(circuit, clock)
        self._rule = "BREAK_BEFORE_MAKE"
        self._statements: dict[str, Callable[..., Answer]] = {
            r"(?i:\*IDN\?)": lambda: self.identity,
            r"(?i:\*OPC\?)": lambda: "1",
            r"(?i:\*CLS)|errorqueue\.clear\(\)": self.clear_status,
            r"(?i:\*RST)|reset\(\)": self._reset,
            rf"channel\.(close|open|exclusiveclose){_LIST}": self._switch,
            rf"print\(channel\.getclose{_LIST}\)": self._list_closed,
            rf"channel\.connectrule\s*=\s*channel\.({'|'.join(_RULES)})": self._set_rule,
            r"print\(channel\.connectrule\)": lambda: _NUMBER(_RULES.index(self._rule)),
            r"print\(errorqueue\.count\)": lambda: _NUMBER(len(self.error_queue)),
            r"print\(errorqueue\.next\(\)\)": self._print_error,
            r"print\(slot\[[1-6]\]\.idn\)": lambda: (
                "7174A,8x12 Low Current Matrix,01.00a,SIMULATED"
            ),
        }

    def execute(self, line: str) -> Iterator[Answer]:
        for pattern, handler in self._statements.items():
            if match := re.fullmatch(pattern, line.rstrip("; ")):
                yield handler(*(group for group in match.groups() if group is not None))
                return
        raise ScpiError(PROGRAM_SYNTAX)

    def _reset(self) -> None:
        self._rule = "BREAK_BEFORE_MAKE"
        self.move(set())

    def _set_rule(self, rule: str) -> None:
        self._rule = rule

    def _switch(self, action: str, text: str) -> None:
        relays = _channels(text, whole_slots=action == "open")
        states = {"close": self.closed | relays, "open": self.closed - relays}
        self.move(states.get(action, relays), break_first=self._rule == "BREAK_BEFORE_MAKE")

    def _list_closed(self, text: str) -> str:
        return ";".join(sorted(map(_name, self.closed & _channels(text, True)))) or "nil"

    def _print_error(self) -> str:
        code, text = self.next_error()
        return "\t".join((_NUMBER(code), text, _NUMBER(20 if code else 0), _NUMBER(1)))
