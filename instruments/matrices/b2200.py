"""Keysight B2200A and B2201A, over GPIB."""

import re
from typing import ClassVar

from instruments.core.errors import InstrumentError
from instruments.matrices.base import Crosspoints, SwitchMatrix
from instruments.transport.scpi import whole

# One input may feed many outputs. Bias, ground and couple modes would close relays unasked.
_MODES = {":BIAS": "0", ":AGND": "0", ":COUP": "0", ":CONN:RULE": "FREE"}


def _channels(reply: str) -> Crosspoints:
    """A list such as `(@00248,01012)`, in which brackets and leading zeros may be missing."""
    listed = reply.strip("(@) ")
    if listed and not re.fullmatch(r"0{0,2}\d{3,4}(\s*,\s*0{0,2}\d{3,4})*", listed):
        raise ValueError(reply)
    return {divmod(int(channel), 100) for channel in listed.split(",") if channel}


class B2200(SwitchMatrix):
    """The cards are joined as card 0, so outputs count on from one card to the next."""

    title: ClassVar[str] = "Keysight B2200 switch matrix"
    identity_pattern: ClassVar[str] = r"\bB220[01]A?\b"
    inputs: ClassVar[int] = 14
    outputs: ClassVar[int] = 48

    def closed(self) -> Crosspoints:
        self.query("*OPC?", whole)
        return self.query(":CLOS:CARD? 0", _channels)

    def _prepare(self) -> None:
        self.configure({":FUNC": "ACONfig"})
        for header, value in _MODES.items():
            self.send(f"{header} 0,{value}")
            if (found := self.query(f"{header}? 0", str.upper).lstrip("+")) not in (value, "OFF"):
                raise InstrumentError(
                    f"The {self.title} has {header} at {found}, though it was set to {value}. "
                    "Reset it at its panel."
                )
        self.raise_errors("being set up")

    def _switch(self, relays: list[tuple[int, int]], close: bool) -> None:
        channels = ",".join(f"0{source:02d}{output:02d}" for source, output in relays)
        self.send(f"{':CLOS' if close else ':OPEN'} (@{channels})")

    def _open_all(self) -> None:
        self.send(":OPEN:CARD 0")
