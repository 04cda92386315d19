"""Finds out what is at an address, and which modules it holds."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import pyvisa

from instruments.core.clock import never
from instruments.core.errors import Aborted, InstrumentError, Refused, unknown
from instruments.core.roles import Cost
from instruments.transport.link import Link
from labctl.benches.driver_spec import DriverSpec, Survey
from labctl.benches.instrument_tables import all_drivers
from labctl.benches.locks import claimed, is_served


class FoundInstrument(NamedTuple):
    model: str
    address: str
    identity: str = ""
    survey: Survey | None = None  # None if it was named, and not asked

    @property
    def kind(self) -> type[DriverSpec]:
        if (kind := all_drivers().get(self.model.lower())) is None:
            raise unknown("instrument model", self.model, all_drivers())
        return kind


def list_addresses(visa_library: str = "") -> tuple[str, ...]:
    """What VISA can find. It may search the network, and it never lists a raw socket."""
    try:
        return tuple(pyvisa.ResourceManager(visa_library).list_resources())
    except (OSError, ValueError, pyvisa.Error) as error:
        raise Refused(f"VISA cannot list the instruments: {error} Give their addresses.") from None


def is_serial(address: str) -> bool:
    """Anything may be on such a port, so it is asked only when the user names it."""
    return address.upper().startswith(("ASRL", "COM"))


def model_of(identity: str) -> str | None:
    known = (model for model, kind in all_drivers().items() if kind.identity)
    matches = (m for m in known if re.search(all_drivers()[m].identity, identity, re.IGNORECASE))
    return next(matches, None)


def identify(
    address: str, visa_library: str = "", should_stop: Callable[[], bool] = never
) -> FoundInstrument:
    """Ask an instrument what it is and holds. One that another labctl program uses is refused."""
    address, failure = address.strip(), None
    if is_served(address):  # another VISA could read its port as something else
        visa_library = "@py"
    with claimed([address]):
        for asker in _ways_to_ask(address):
            if should_stop():
                raise Aborted(f"Asking {address} was stopped.")
            with closing(Link(address, partial(asker.open_session, visa_library), Cost())) as link:
                try:
                    identity = asker.ask_identity(link).strip()
                except InstrumentError as error:
                    failure = failure or error
                    continue
                if model := model_of(identity):
                    survey = _unit(all_drivers()[model], address).survey(link, identity)
                    return FoundInstrument(survey.model or model, address, identity, survey)
                if identity.isascii() and identity.isprintable() and "," in identity:
                    raise Refused(
                        f"{address} is '{identity[:80]}', which labctl has no driver for. A driver "
                        "of your own needs --plugin."
                    )
                failure = failure or link.garbled(identity)
    raise InstrumentError(f"{address} does not say what it is. {failure}")


def _unit(kind: type[DriverSpec], address: str) -> DriverSpec:
    """With its default options, and none of those that a bench file must give."""
    return kind.model_construct(address=address)


def _ways_to_ask(address: str) -> Iterator[DriverSpec]:
    """One model for each way of asking, and on a serial port for each setting. The usual first."""
    ways: dict[object, type[DriverSpec]] = {}
    for kind in sorted(all_drivers().values(), key=lambda kind: "ask_identity" in vars(kind)):
        if kind.identity:
            ways.setdefault((kind.ask_identity, is_serial(address) and kind.open_session), kind)
    return (_unit(kind, address) for kind in ways.values())
