"""A Keysight B2200A with four cards. Each mode holds for all cards, whichever one is named."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from instruments.core.clock import Clock
from simulated_backends.circuit.sample import Circuit
from simulated_backends.emulators.matrices.base import Crosspoints, MatrixEmulator
from simulated_backends.emulators.scpi import (
    CONFLICT,
    ILLEGAL_VALUE,
    OUT_OF_RANGE,
    SYNTAX,
    Parser,
    ScpiEmulator,
    ScpiError,
    choice,
    integer,
    quoted,
    short,
    split,
    switch,
)

_INPUTS, _CARDS, _PER_CARD = 14, 4, 12
_OUTPUTS = range(1, _CARDS * _PER_CARD + 1)
_FILL_MODES = {"BIAS": 10, "AGND": 12}  # each feeds idle outputs from a port, by default this one


def _ports(text: str) -> tuple[int, ...]:
    return tuple(integer(1, _INPUTS)(port) for port in split(quoted(text), ",") if port)


def _show_ports(ports: tuple[int, ...]) -> str:
    return f"'{','.join(map(str, ports))}'"


class B2200Emulator(MatrixEmulator, ScpiEmulator):
    identity = "AGILENT TECHNOLOGIES,B2200A,SIMULATED,A.01.00"

    def __init__(self, circuit: Circuit, clock: Clock) -> None:
        super().__init__(circuit, clock)
        self._filled: Crosspoints = set()  # closed by bias or ground mode
        self._enabled = {"BIAS": set(_OUTPUTS), "AGND": set[int]()}
        self.setting("[ROUTe]:FUNCtion", "ACON", choice("ACONfig", "NCONfig"))
        self.on("[ROUTe]:CLOSe:[LIST]", self._close, self._channels)
        self.on("[ROUTe]:OPEN:[LIST]", self._open, self._channels)
        self.on("[ROUTe]:CLOSe:[LIST]?", partial(self._states, True), self._channels)
        self.on("[ROUTe]:OPEN:[LIST]?", partial(self._states, False), self._channels)
        self.on("[ROUTe]:CLOSe:CARD?", self._list_closed, self._card)
        self.on("[ROUTe]:OPEN:CARD", self._open_card, self._cards)
        self._mode("CONNection:RULE", "FREE", choice("FREE", "SROUte"))
        self._mode("CONNection:SEQuence", "BBM", choice("NSEQ", "BBM", "MBBR"))
        self._mode("COUPle:[STATe]", 0, switch)
        self._mode("COUPle:PORT", (), _ports, _show_ports)
        self._mode("AGND:UNUSED", (), _ports, _show_ports)
        for mode, port in _FILL_MODES.items():
            self._mode(f"{mode}:[STATe]", 0, switch)
            self._mode(f"{mode}:PORT", port, integer(-1, _INPUTS))
            for word, on in (("ENABle", True), ("DISable", False)):
                header, enable = f"[ROUTe]:{mode}:CHANnel:{word}", partial(self._enable, mode, on)
                self.on(f"{header}:[LIST]", enable, self._listed_outputs)
                self.on(f"{header}:CARD", enable, self._cards)

    def _mode(
        self, header: str, default: Any, parse: Parser, show: Callable[[Any], str] = str
    ) -> None:
        key = short(header.removesuffix(":[STATe]"))
        self.settings[key] = self.defaults[key] = default
        self.on(f"[ROUTe]:{header}", lambda _, value: self.change(key, value), self._cards, parse)
        self.on(f"[ROUTe]:{header}?", lambda _: show(self.settings[key]), self._card)

    def change(self, key: str, value: Any) -> None:
        if key in _FILL_MODES and value and any(self.settings[m] for m in _FILL_MODES if m != key):
            raise ScpiError(CONFLICT)
        if key == "COUP:PORT" and any(port % 2 == 0 for port in value):
            raise ScpiError(ILLEGAL_VALUE)
        reconfigured = key == "FUNC" and value != self.settings[key]
        super().change(key, value)
        self._route(set() if reconfigured else self._chosen)

    def reset(self) -> None:
        super().reset()
        self._enabled = {"BIAS": set(_OUTPUTS), "AGND": set()}
        self._route(set())

    @property
    def _chosen(self) -> Crosspoints:
        return self.closed - self._filled

    def _route(self, chosen: Crosspoints) -> None:
        taken = {output for _, output in chosen}
        self._filled = {
            (port, output)
            for mode in _FILL_MODES
            if self.settings[mode] and (port := self.settings[f"{mode}:PORT"]) > 0
            for output in self._enabled[mode] - taken
        }
        self.move(chosen | self._filled, break_first=self.settings["CONN:SEQ"] != "MBBR")

    def _close(self, relays: list[tuple[int, int]]) -> None:
        chosen = self._chosen
        for relay in self._with_partners(relays):
            if self.settings["CONN:RULE"] == "SROU":
                chosen = {old for old in chosen if old[0] != relay[0] and old[1] != relay[1]}
            chosen.add(relay)
        self._route(chosen)

    def _open(self, relays: list[tuple[int, int]]) -> None:
        self._route(self._chosen - set(self._with_partners(relays)))

    def _open_card(self, outputs: range) -> None:
        self._route({relay for relay in self._chosen if relay[1] not in outputs})

    def _with_partners(self, relays: list[tuple[int, int]]) -> list[tuple[int, int]]:
        reserved = {self.settings[f"{mode}:PORT"] for mode in _FILL_MODES if self.settings[mode]}
        coupled = self.settings["COUP:PORT"] if self.settings["COUP"] else ()
        relays = relays + [(port + 1, output + 1) for port, output in relays if port in coupled]
        if any(port in reserved or output not in _OUTPUTS for port, output in relays):
            raise ScpiError(CONFLICT)
        return relays

    def _enable(self, mode: str, on: bool, outputs: range | list[int]) -> None:
        before = self._enabled[mode]
        self._enabled[mode] = before.union(outputs) if on else before.difference(outputs)
        self._route(self._chosen)

    def _states(self, closed: bool, relays: list[tuple[int, int]]) -> str:
        return ",".join(str(int((relay in self.closed) == closed)) for relay in relays)

    def _list_closed(self, outputs: range) -> str:
        card = 0 if outputs == _OUTPUTS else outputs[-1] // _PER_CARD
        on_card = [(p, outputs.index(o) + 1) for p, o in sorted(self.closed) if o in outputs]
        return f"(@{','.join(f'{card}{port:02d}{output:02d}' for port, output in on_card)})"

    def _card(self, text: str) -> range:
        """The outputs of a card."""
        if self.settings["FUNC"] == "ACON":
            integer(0, 0)(text)
            return _OUTPUTS
        card = integer(1, _CARDS)(text)
        return _OUTPUTS[(card - 1) * _PER_CARD : card * _PER_CARD]

    def _cards(self, text: str) -> range:
        return _OUTPUTS if text.upper() == "ALL" else self._card(text)

    def _channel(self, text: str) -> tuple[int, int]:
        if not re.fullmatch(r"[0-9]{3,5}", text):
            raise ScpiError(SYNTAX)
        text = text.zfill(5)
        outputs, port, output = self._card(text[0]), int(text[1:3]), int(text[3:])
        if not (1 <= port <= _INPUTS and 1 <= output <= len(outputs)):
            raise ScpiError(OUT_OF_RANGE)
        return port, outputs[output - 1]

    def _channels(self, text: str) -> list[tuple[int, int]]:
        if not (text.startswith("(@") and text.endswith(")")):
            raise ScpiError(SYNTAX)
        relays = []
        for item in split(text[2:-1], ","):
            ends = [self._channel(end) for end in split(item, ":")]
            first, last = ends[0], ends[-1]
            if len(ends) > 2 or last < first:
                raise ScpiError(SYNTAX)
            between = range(min(first[1], last[1]), max(first[1], last[1]) + 1)
            outputs = between if first[0] == last[0] else _OUTPUTS
            grid = ((port, output) for port in range(first[0], last[0] + 1) for output in outputs)
            relays += [relay for relay in grid if first <= relay <= last]
        return relays

    def _listed_outputs(self, text: str) -> list[int]:
        return [output for _, output in self._channels(text)]
