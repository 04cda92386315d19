"""Opens a bench. This is the only place that knows real instruments from simulated ones."""

import hashlib
import math
import numbers
import os
import secrets
import sys
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from pyvisa import rname

from instruments.bench import Bench
from instruments.clock import Clock, VirtualClock, WallClock
from instruments.errors import Refused
from instruments.link import Link, Session, open_visa
from instruments.roles import Cost, Instrument, Roles
from instruments.transcript import TranscribedSession
from labctl.benches.bench_file import BenchPlan, read_bench
from labctl.benches.drivers import attach
from labctl.benches.rig import Rig, Snapshot
from labctl.shutdown import closed_at_exit
from simulated_backends.emulators.base import InProcessSession

Opener = Callable[[str, str], Session]
"""Opens a session, given an instrument's name and its address."""


def open_bench(name: str | Path, seed: int | None = None, *, transcript: bool = False) -> Bench:
    """Connect to a bench file or to `sim:INSTRUMENT:DEVICE`, with every output off.

    On a simulated bench, the same seed and the same calls give the same data. With `transcript`,
    each run also stores the bus traffic since the one before.
    """
    return open_plan(read_bench(name), seed, transcript=transcript)


def open_plan(
    plan: BenchPlan, seed: int | None, snapshot: Snapshot | None = None, *, transcript: bool = False
) -> Bench:
    seed = checked_seed(seed)
    if plan.preset:
        rig = Rig(plan, plan.preset, VirtualClock(), seed)
        if snapshot:
            rig.restore(snapshot)
        return open_rig(plan, rig, seed, transcript)
    with ExitStack() as held:
        opener, clock = reach_over_visa(plan, held)
        bench = connect(plan, opener, Roles(), clock, Cost(energy=math.nan), seed, transcript)
        # The instruments are released last, after their links have closed.
        held.push(bench.on_close.pop_all())
        bench.on_close.push(held.pop_all())
        bench.on_close.enter_context(closed_at_exit(bench))
        return bench


def open_rig(plan: BenchPlan, rig: Rig, seed: int, transcript: bool = False) -> Bench:
    """Connect the real drivers to emulators in this process."""
    bench = connect(
        plan, in_process_opener(rig), replace(rig.roles), rig.clock, rig.cost, seed, transcript
    )
    bench.snapshot, bench.restore = rig.snapshot, rig.restore
    return bench


def in_process_opener(rig: Rig) -> Opener:
    return lambda name, address: InProcessSession(rig.emulators[name])


def reach_over_visa(plan: BenchPlan, held: ExitStack) -> tuple[Opener, Clock]:
    """Claim the bench's instruments for as long as `held` is open."""
    for address in plan.file.addresses().values():
        held.enter_context(_claim(address))
    clock: Clock = WallClock()
    if plan.file.clock:
        from instruments.remote_clock import RemoteClock

        clock = held.enter_context(closing(RemoteClock(plan.file.clock)))
    return lambda name, address: open_visa(address, plan.file.visa_library), clock


def checked_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(32)
    if not (isinstance(seed, numbers.Integral) and 0 <= seed < 2**63):
        raise Refused(f"The seed is {seed}. Give a whole number from 0 to 2^63 - 1.")
    return int(seed)


def connect(
    plan: BenchPlan,
    opener: Opener,
    roles: Roles,
    clock: Clock,
    cost: Cost,
    seed: int,
    transcript: bool = False,
) -> Bench:
    traffic: deque[str] = deque()

    def open_session(name: str, address: str) -> Session:
        session = opener(name, address)
        return TranscribedSession(session, name, clock, traffic) if transcript else session

    instruments: dict[str, Instrument] = {}
    with ExitStack() as links:
        # The analyser is first: its sources must be off before any relay moves.
        for name, address in plan.file.addresses().items():
            link = Link(address, partial(open_session, name, address), cost)
            links.callback(link.close)
            instruments[name] = attach(name, plan.file, link, clock, roles)
            links.callback(instruments[name].close)
        bench = Bench(plan.layout, instruments, roles, clock, cost, seed)
        bench.transcript = traffic
        bench.open_companion = lambda device: open_bench(f"sim:array:{device}", seed)
        bench.on_close.push(links.pop_all())
        return bench


def _claim(address: str) -> ExitStack:
    """Hold an instrument for this process. The system lets go if the process dies."""
    try:
        canonical = rname.to_canonical_name(address)
    except ValueError:
        canonical = address  # an alias that the VISA library knows
    digest = hashlib.sha256(canonical.upper().encode()).hexdigest()[:16]
    # Not the temporary folder, which on Windows and macOS is each user's own.
    everyones = Path(os.environ["PUBLIC"] if sys.platform == "win32" else "/tmp")
    path = everyones / f"labctl-{digest}.lock"
    held = ExitStack()
    try:
        held.enter_context(FileLock(path, timeout=0, mode=0o666, thread_local=False))
    except Timeout:
        raise Refused(
            f"{address} is in use by another labctl program. Let that one finish, or stop it."
        ) from None
    except OSError as error:
        raise Refused(
            f"{address} cannot be claimed, as {path} cannot be opened: {error.strerror}. If no "
            "other labctl program is running, remove that file or free some space."
        ) from None
    return held
