"""Opens a bench. This is the only place that knows real instruments from simulated ones."""

import math
import numbers
import secrets
import sys
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from instruments.bench import Bench
from instruments.core.clock import Clock, VirtualClock
from instruments.core.errors import InstrumentError, OutputsUnknown, Refused
from instruments.core.roles import SOURCE_ROLES, Cost, Instrument, Roles
from instruments.mixing.roles import mix
from instruments.mixing.sources import MixedSources
from instruments.transport.link import BusSession, Link
from instruments.transport.transcript import TranscribedSession
from labctl.benches.bench_file import BenchSpec, read_bench
from labctl.benches.guardian.launch import Guardian
from labctl.benches.guardian.notes import read_note, remove_note
from labctl.benches.instrument_tables import which_would_fill
from labctl.benches.locks import claimed, digest_of, is_served
from labctl.benches.operators import (
    BY_HAND,
    Ask,
    Operator,
    OperatorInRun,
    OperatorSession,
    ScriptedOperator,
)
from labctl.benches.rig import Rig, Snapshot
from labctl.benches.signals import closed_at_exit
from labctl.benches.visa import Opener, visa_clock, visa_opener
from simulated_backends.emulators.base import InProcessSession


def _print_warning(text: str) -> None:
    print(f"labctl: {text}", file=sys.stderr)


def open_bench(
    name: str | Path, seed: int | None = None, *, transcript: bool = False, ask: Ask | None = None
) -> Bench:
    """Connect to a bench file or to `sim:INSTRUMENT:DEVICE`, with every output off.

    On a simulated bench, the same seed and the same calls give the same data. With `transcript`,
    each run also stores the bus traffic since the one before. `ask(question, answers)` returns
    one of the answers, for a chuck that is set by hand. By default the terminal is asked.
    """
    operator = ScriptedOperator(ask) if ask else None
    return open_spec(read_bench(name), seed, transcript=transcript, operator=operator)


def open_spec(
    spec: BenchSpec,
    seed: int | None,
    snapshot: Snapshot | None = None,
    *,
    transcript: bool = False,
    warn: Callable[[str], None] = _print_warning,
    operator: Operator | None = None,
) -> Bench:
    """Connect to a bench. `warn` is told of any harm that an earlier program may have done."""
    seed = checked_seed(seed)
    if spec.preset:
        rig = Rig(spec, spec.preset, VirtualClock(), seed)
        if snapshot:
            try:
                rig.restore(snapshot)
            except (IndexError, ValueError) as error:
                raise Refused(f"The checkpoint does not fit {spec.layout.name}: {error}") from None
        return open_rig(spec, rig, seed, transcript)
    with ExitStack() as held:
        opener, clock = reach_over_visa(spec, held, operator)
        notes = {each: note for each in spec.file.addresses().values() if (note := read_note(each))}
        # It starts while the instruments connect, and is ready before any output can turn on.
        guardian = held.enter_context(Guardian(spec))
        try:
            cost = Cost(energy=math.nan)
            bench = connect(spec, opener, Roles(), clock, cost, seed, transcript, guardian)
            held.push(bench.on_close.pop_all())  # so the links close before anything is released
            if bench.has("thermal"):
                _rest_heater(bench, warn)
        except InstrumentError as error:
            if not notes:
                raise
            guardian.arm()  # to carry on where the earlier one left off
            raise OutputsUnknown(" ".join([*notes.values(), str(error)])) from error
        guardian.arm()
        for address, note in notes.items():
            warn(f"{address} is safe now, but an earlier program left this note. {note}")
            remove_note(address)
        bench.on_close.push(held.pop_all())
        bench.on_close.enter_context(closed_at_exit(bench))
        return bench


def _rest_heater(bench: Bench, warn: Callable[[str], None]) -> None:
    """Heat is an output, so connecting ends whatever was left on."""
    source, recorded = bench.thermal, len(bench.transcript)
    source.rest()
    try:
        if not source.is_at_rest(celsius := source.temperature()):
            warn(
                f"The temperature source reads {celsius:g} °C, and is now set to "
                f"{source.resting:g} °C. A run with no temperature given waits until it is there."
            )
    except InstrumentError as error:
        warn(str(error))
    while len(bench.transcript) > recorded:  # a replay has no heater to look after
        bench.transcript.pop()


def open_rig(spec: BenchSpec, rig: Rig, seed: int, transcript: bool = False) -> Bench:
    """Connect the real drivers to emulators in this process."""
    bench = connect(
        spec, in_process_opener(rig), replace(rig.roles), rig.clock, rig.cost, seed, transcript
    )
    bench.snapshot, bench.restore = rig.snapshot, rig.restore
    bench.ageing_note = rig.ageing_note
    return bench


def in_process_opener(rig: Rig) -> Opener:
    return lambda name, address: InProcessSession(rig.emulators[name])


def reach_over_visa(
    spec: BenchSpec, held: ExitStack, operator: Operator | None = None
) -> tuple[Opener, Clock]:
    """Claim the bench's instruments for as long as `held` is open."""
    file = spec.file
    addresses = list(file.addresses().values())
    for address in [*addresses, *filter(None, [file.clock])]:
        if (file.simulated or spec.layout.simulated) and not is_served(address):
            raise Refused(
                f"{spec.layout.name} says simulated = true, but nothing emulates {address}, so it "
                'was not opened. Add a [simulation] table, such as device = "rram". Or start '
                "`labctl serve`, and use the bench file that it writes: its ports are new each "
                "time. For real instruments, remove simulated = true."
            )
    if len(set(map(digest_of, addresses))) < len(addresses):
        raise Refused(f"In {spec.layout.name}, two instruments have one address. Correct one.")
    held.enter_context(claimed(addresses))
    over_visa, clock = visa_opener(file, spec.instruments()), held.enter_context(visa_clock(file))

    def opener(name: str, address: str) -> BusSession:
        if address == BY_HAND:
            return OperatorSession(operator or OperatorInRun(), clock)
        return over_visa(name, address)

    return opener, clock


def checked_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(32)
    if not (isinstance(seed, numbers.Integral) and 0 <= seed < 2**63):
        raise Refused(f"The seed is {seed}. Give a whole number from 0 to 2^63 - 1.")
    return int(seed)


def connect(
    spec: BenchSpec,
    opener: Opener,
    roles: Roles,
    clock: Clock,
    cost: Cost,
    seed: int,
    transcript: bool = False,
    guardian: Guardian | None = None,
) -> Bench:
    traffic: deque[str] = deque()

    def open_session(name: str, address: str) -> BusSession:
        session = opener(name, address)
        return TranscribedSession(session, name, clock, traffic) if transcript else session

    instruments: dict[str, Instrument] = {}
    sources: dict[str, Roles] = {}
    with ExitStack() as links:
        for each in spec.instruments():
            address = each.spec.address
            link = Link(address, partial(open_session, each.name, address), cost)
            links.callback(link.close)
            if guardian:
                link.leave_word = partial(guardian.leave_word, address)
            instruments[each.name], own = each.attach(link, clock, links)
            filled = {name: role for name, role in vars(own).items() if role is not None}
            vars(roles).update(filled)
            if filled.keys() & SOURCE_ROLES:
                sources[each.name] = own
        mixed = None
        if len(sources) > 1:
            mixed = MixedSources(sources, spec.layout.terminals, spec.layout.profile)
            mix(roles, mixed, clock)
        bench = Bench(spec.layout, instruments, roles, clock, cost, seed, mixed)
        bench.transcript = traffic
        bench.remedy = lambda role: which_would_fill(role, spec.file.units())
        bench.open_companion = lambda device: open_bench(f"sim:array:{device}", seed)
        bench.on_close.push(links.pop_all())
        return bench
