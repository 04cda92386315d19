"""The driver for each table of a bench file. Each is imported only when it is needed."""

from instruments.core.clock import Clock
from instruments.core.roles import Instrument, Roles
from instruments.transport.link import Link
from labctl.benches.bench_file import BenchFile
from labctl.benches.own_analysers import OWN_ANALYSERS


def attach(name: str, file: BenchFile, link: Link, clock: Clock, roles: Roles) -> Instrument:
    """Connect one instrument, with its outputs off, and let it fill its roles."""
    if own := OWN_ANALYSERS.get(name):
        return own.driver(link, clock, file.terminals, roles)
    return _DRIVERS[name](file, link, clock, roles)


def _b1500(file: BenchFile, link: Link, clock: Clock, roles: Roles) -> Instrument:
    from instruments import b1500

    assert file.analyser
    mainframe = b1500.B1500(link, clock, file.analyser.line_frequency)
    b1500.fill_roles(roles, mainframe, file.terminals, file.analyser.binary)
    return mainframe


def _k4200(file: BenchFile, link: Link, clock: Clock, roles: Roles) -> Instrument:
    from instruments import k4200

    assert file.analyser
    mainframe = k4200.K4200(link, clock, file.analyser.line_frequency)
    k4200.fill_roles(roles, mainframe, file.terminals)
    return mainframe


def _scope(file: BenchFile, link: Link, clock: Clock, roles: Roles) -> Instrument:
    assert file.scope
    setup = (link, clock, file.scope.channel, file.scope.amplifier)
    if file.scope.model == "infiniivision":
        from instruments.scopes.infiniivision import InfiniiVision

        roles.scope = keysight = InfiniiVision(*setup)
        return keysight
    from instruments.scopes.tektronix import Tektronix

    roles.scope = tektronix = Tektronix(*setup)
    return tektronix


def _matrix(file: BenchFile, link: Link, clock: Clock, roles: Roles) -> Instrument:
    assert file.matrix
    if file.matrix.model == "b2200":
        from instruments.matrices.b2200 import B2200

        roles.matrix = keysight = B2200(link, clock)
        return keysight
    from instruments.matrices.k707b import Keithley707B

    roles.matrix = keithley = Keithley707B(link, clock)
    return keithley


def _thermal(file: BenchFile, link: Link, clock: Clock, roles: Roles) -> Instrument:
    from instruments.thermal.temptronic import Temptronic

    assert file.thermal
    table = file.thermal
    roles.thermal = source = Temptronic(link, clock, table.range, table.window, table.soak)
    return source


_DRIVERS = {
    "b1500": _b1500,
    "k4200": _k4200,
    "scope": _scope,
    "matrix": _matrix,
    "thermal": _thermal,
}
