"""Checks a bench step by step, and names the likely cause of what fails."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, nullcontext
from functools import partial

import numpy as np
import pyvisa

from instruments.bench import Bench
from instruments.core.clock import Clock, VirtualClock, never
from instruments.core.errors import LabctlError, Refused
from instruments.core.requests import Sweep
from instruments.core.roles import Cost, Instrument
from instruments.core.units import format_quantity, parse_quantity
from instruments.transport.link import Link
from labctl.benches.bench_file import BenchSpec
from labctl.benches.connect import in_process_opener, open_spec, reach_over_visa
from labctl.benches.driver_spec import Finding, NamedInstrument
from labctl.benches.guardian.notes import read_note, remove_note
from labctl.benches.operators import Operator
from labctl.benches.rig import Rig
from labctl.benches.visa import Opener

_TEST_VOLTAGE = 0.1
_RESISTOR_TOLERANCE = 0.02
_UNREACHABLE_BECAUSE = {
    "GPIB": "GPIB needs a vendor VISA, such as Keysight IO Libraries or NI-VISA.",
    "USB": "USB needs a vendor VISA, or the pyusb package.",
    "TCPIP": "Check the host and port, and that no firewall or other client is in the way.",
}


def examine(
    spec: BenchSpec,
    resistor: float | None = None,
    cell: str | None = None,
    should_stop: Callable[[], bool] = never,
    operator: Operator | None = None,
) -> Generator[Finding, None, None]:
    """Connecting turns each instrument's outputs off, and sends the heater to rest.

    Only the resistor check turns an output on. In an array the resistor is at `cell`, by default
    on the first row and the first column.
    """
    healthy = True
    with closing(_examine_instruments(spec, operator)) as findings:
        for finding in findings:
            healthy &= finding.ok
            yield finding
    if healthy and resistor is not None:
        with open_spec(spec, None, operator=operator) as bench:
            bench.clock.should_stop = should_stop
            bench.clock.check_stop()
            alone = cell is None and spec.file.array is None
            with nullcontext() if alone else bench.selecting(cell or 0):
                yield (finding := _examine_resistor(bench, resistor))
            if finding.ok:
                ohms, voltage = resistor + _series(bench), _test_voltage(bench, resistor)
                for each in spec.instruments():
                    yield from each.spec.examine_resistor(bench, ohms, voltage)


def parse_resistor(text: str) -> float:
    if (ohms := parse_quantity(text, "ohm")) <= 0:
        raise Refused("The resistor must be above 0 Ω.")
    return ohms


def resistor_question(spec: BenchSpec, ohms: float) -> str:
    """What a person must agree to before real instruments measure the resistor."""
    profile = spec.layout.profile
    current = format_quantity(profile.limits_of(profile.drive).current, "A")
    return (
        f"A resistor of {format_quantity(ohms, 'ohm')}, NOT YOUR SAMPLE, must be connected between "
        f"'{profile.drive}' and '{profile.reference}'.\n\nThe real instruments will apply up to "
        f"{_TEST_VOLTAGE} V to it, with a compliance of {current}."
    )


def _examine_instruments(
    spec: BenchSpec, operator: Operator | None
) -> Generator[Finding, None, None]:
    with ExitStack() as held:
        if spec.preset:
            rig = Rig(spec, spec.preset, VirtualClock(), 0)
            opener, clock = in_process_opener(rig), rig.clock
            yield Finding("VISA library", True, "not needed: the instruments are SIMULATED")
        else:
            yield (library := _examine_library(spec.file.visa_library))
            if not library.ok:
                return
            opener, clock = reach_over_visa(spec, held, operator)
        for each in spec.instruments():
            name, address = each.name, each.spec.address
            findings = list(_examine_instrument(each, opener, clock))
            yield from findings
            if not spec.emulated and (note := read_note(address)):
                if all(finding.ok for finding in findings):
                    remove_note(address)
                    note = f"It is safe now, but an earlier program left this note. {note}"
                yield Finding(f"{name} outputs", False, note)


def _examine_library(name: str) -> Finding:
    try:
        library = pyvisa.ResourceManager(name).visalib
    except (OSError, ValueError) as error:
        advice = 'Install a VISA of the same bitness as Python, or set visa_library = "@py".'
        return Finding("VISA library", False, f"{str(error).strip()} {advice}")
    return Finding(
        "VISA library",
        True,
        "pyvisa-py" if library.library_path == "py" else str(library.library_path),
    )


def _examine_instrument(
    instrument: NamedInstrument, opener: Opener, clock: Clock
) -> Iterator[Finding]:
    name, address = instrument.name, instrument.spec.address
    try:
        link = Link(address, partial(opener, name, address), Cost())
    except LabctlError as error:
        causes = (
            why for bus, why in _UNREACHABLE_BECAUSE.items() if address.upper().startswith(bus)
        )
        advice = next(
            causes, "An address looks like GPIB0::17::INSTR or TCPIP::HOST::PORT::SOCKET."
        )
        yield Finding(f"{name} address", False, f"{error} {advice}")
        return
    yield Finding(f"{name} address", True, address)
    try:
        with closing(link), ExitStack() as held:
            try:
                driver, roles = instrument.attach(link, clock, held)
                errors = driver.errors()
            except LabctlError as error:
                yield _explain_failure(name, instrument.spec.advice, error)
                return
            yield from _examine_driver(name, driver, errors)
            if roles.thermal:
                roles.thermal.rest()
            for finding in instrument.spec.examine(driver):
                yield finding._replace(step=f"{name} {finding.step}")
    except LabctlError as error:
        yield Finding(f"{name} state", False, str(error))


def _examine_driver(
    name: str, driver: Instrument, errors: list[tuple[int, str]]
) -> Iterator[Finding]:
    yield Finding(f"{name} identity", True, driver.identity)
    if modules := getattr(driver, "modules", None):
        yield Finding(f"{name} modules", True, ", ".join(f"{k}: {v}" for k, v in modules.items()))
    listed = "; ".join(f"{code} {text}" for code, text in errors)
    advice = "It refuses part of labctl's start-up. Please report this, with its firmware version."
    yield Finding(f"{name} error queue", not errors, f"{listed}. {advice}" if errors else "empty")


def _explain_failure(name: str, advice: str, error: LabctlError) -> Finding:
    if isinstance(error, Refused):
        return Finding(f"{name} modules", False, str(error))
    if isinstance(error.__cause__, ConnectionError):  # a socket shows this only on first use
        return Finding(f"{name} address", False, f"{error} {advice}")
    return Finding(
        f"{name} identity", False, f"{error} {advice}" if error.__cause__ else str(error)
    )


def _series(bench: Bench) -> float:
    return (bench.layout.protection and bench.layout.protection.series_resistor) or 0.0


def _test_voltage(bench: Bench, expected: float) -> float:
    limits = bench.limiter.limits(bench.profile.drive)
    reach = max(limits.voltage, key=abs)
    most = min(_TEST_VOLTAGE, abs(reach), limits.current * expected / 2)
    if bench.layout.array:  # the whole row gets it
        reach = bench.profile.need("read.voltage")
        most = min(most, abs(reach))
    return math.copysign(most, reach)


def _examine_resistor(bench: Bench, expected: float) -> Finding:
    terminal, voltage = bench.profile.drive, _test_voltage(bench, expected)
    limits = bench.limiter.limits(terminal)
    blocks = list(bench.smu.sweep(Sweep(terminal, 0.0, voltage, 11, limits.current, delay=0.01)))
    if any(block.status.any() for block in blocks):
        return Finding(
            "resistor", False, "The source is in compliance. The probes may be touching each other."
        )
    volts = np.concatenate([block.voltage for block in blocks])
    conductance = np.polyfit(
        volts, np.concatenate([block.current[terminal] for block in blocks]), 1
    )[0]
    if conductance * expected < 0.01:
        advice = "Check the probes, and the channels, selector and matrix ports in the bench file."
        return Finding("resistor", False, f"Almost no current flows. {advice}")
    measured = 1 / conductance - _series(bench)
    reading = (
        f"measured {format_quantity(measured, 'ohm')}, expected {format_quantity(expected, 'ohm')}"
    )
    if abs(measured / expected - 1) <= _RESISTOR_TOLERANCE:
        return Finding("resistor", True, reading)
    cause = "a poor contact or a series resistor" if measured > expected else "a leak in parallel"
    return Finding("resistor", False, f"{reading}. Look for {cause}.")
