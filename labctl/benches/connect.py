"""Opens a bench. This is the only place that knows real instruments from simulated ones."""

import hashlib
import math
import secrets
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout
from pyvisa import rname

from instruments import b1500
from instruments.bench import Bench
from instruments.clock import Clock, VirtualClock, WallClock
from instruments.errors import Refused
from instruments.link import Link, Session, open_visa
from instruments.roles import Cost, Instrument, Roles
from labctl.benches.bench_file import BenchPlan, read_bench
from labctl.benches.rig import build_rig
from labctl.shutdown import closed_at_exit
from simulated_backends.emulators.base import InProcessSession

Opener = Callable[[str, str], Session]
"""Opens a session, given an instrument's name and its address."""


def open_bench(name: str | Path, seed: int | None = None) -> Bench:
    """Connect to a bench file or to `sim:INSTRUMENT:DEVICE`, with every output off.

    On a simulated bench, the same seed and the same calls give the same data.
    """
    plan = read_bench(name)
    seed = checked_seed(seed)
    if plan.preset:
        clock, cost = VirtualClock(), Cost()
        rig = build_rig(plan, plan.preset, clock, cost, seed)
        return connect(
            plan,
            lambda name, _: InProcessSession(rig.emulators[name]),
            rig.roles,
            clock,
            cost,
            seed,
        )
    with ExitStack() as locks:
        if plan.file.analyser:
            locks.enter_context(_claim(plan.file.analyser.address))
        library = plan.file.visa_library
        bench = connect(
            plan,
            lambda _, address: open_visa(address, library),
            Roles(),
            WallClock(),
            Cost(energy=math.nan),
            seed,
        )
        bench.on_close.push(locks.pop_all())
        bench.on_close.enter_context(closed_at_exit(bench))
        return bench


def checked_seed(seed: int | None) -> int:
    if seed is None:
        return secrets.randbits(32)
    if not 0 <= seed < 2**63:
        raise Refused(f"The seed is {seed}. Give a whole number from 0 to 2^63 - 1.")
    return seed


def connect(
    plan: BenchPlan, opener: Opener, roles: Roles, clock: Clock, cost: Cost, seed: int
) -> Bench:
    instruments: dict[str, Instrument] = {}
    with ExitStack() as links:
        if analyser := plan.file.analyser:
            link = Link(analyser.address, partial(opener, analyser.model, analyser.address), cost)
            links.callback(link.close)
            instruments["b1500"] = mainframe = b1500.B1500(link, clock, analyser.line_frequency)
            b1500.fill_roles(roles, mainframe, plan.file.terminals)
        bench = Bench(plan.layout, instruments, roles, clock, cost, seed)
        bench.on_close.push(links.pop_all())
        return bench


def _claim(address: str) -> ExitStack:
    """Hold an instrument for this process. The system lets go if the process dies."""
    try:
        canonical = rname.to_canonical_name(address)
    except ValueError:
        canonical = address  # an alias that the VISA library knows
    digest = hashlib.sha256(canonical.upper().encode()).hexdigest()[:16]
    path = Path(tempfile.gettempdir()) / f"labctl-{digest}.lock"
    held = ExitStack()
    try:
        held.enter_context(FileLock(path, timeout=0, mode=0o666, thread_local=False))
    except Timeout:
        raise Refused(
            f"{address} is in use by another labctl program. Let that one finish, or stop it."
        ) from None
    return held
