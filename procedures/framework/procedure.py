"""What every procedure is: declared parameters, roles and streams, a plan and an acquisition."""

import inspect
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pymeasure.experiment import Procedure as PymeasureProcedure

from instruments.bench import Bench
from instruments.core.catalogue import Catalogue
from instruments.core.errors import Aborted, Refused, unknown
from instruments.core.requests import Request
from instruments.safety.context import Bursts, RunContext
from instruments.safety.exposure import Exposure
from procedures.framework.declarations import (
    check_list,
    check_near_misses,
    check_parameter,
    check_plots,
    check_streams,
)
from procedures.framework.parameters import Parameter
from procedures.framework.presentation import Presentation, merged_conditions
from procedures.framework.streams import Plot, Sink, Streams

PROCEDURES = Catalogue[type["Procedure"]]()


def checkpoint_pause(saving: float) -> float:
    """Seconds until the next checkpoint, so that a large snapshot or a slow disk costs little."""
    return max(2.0, 25 * saving)


@dataclass(frozen=True)
class Resumption:
    """Where a resumed run goes on from."""

    parent: str
    state: dict[str, NDArray[Any]]  # as given to `checkpoint`
    gap: float  # seconds from that checkpoint until now; NaN if the computer's clock was set back
    rng: dict[str, Any]
    bursts: Bursts  # sent after that checkpoint, or about to be when the run ended

    @property
    def pulses(self) -> int:
        return int(self.bursts[:, 1].sum())


class Procedure(PymeasureProcedure):
    """The base class of a measurement or a training of your own.

    A subclass that sets `name` can be run by it, and its docstring is its help. It declares its
    parameters, the `roles` that it needs of the bench, the `streams` that it records, its `plots`,
    and the `analyses` that make its summary. It writes `plan` and `acquire`.
    """

    name: ClassVar[str]
    presentation: ClassVar[Presentation] = Presentation()
    default_bench: ClassVar[str] = "sim:b1500:fe-diode"
    roles: ClassVar[tuple[str, ...]] = ()
    streams: ClassVar[Streams] = {}
    plots: ClassVar[tuple[Plot, ...]] = ()
    analyses: ClassVar[tuple[str, ...]] = ()  # run on the stored data, for the summary
    may_form: ClassVar[bool] = False
    # True if it takes `resumption.bursts` into account, or goes on from what the cells now hold.
    resumes_after_pulses: ClassVar[bool] = False
    follows_one_state: ClassVar[bool] = False  # so it cannot go on once the cell was used otherwise
    shows_its_pace: bool = True  # so a dry run may stop here, and extrapolate

    emit: Callable[[str, object], None]  # supplied by pymeasure's Worker

    summary: dict[str, Any]  # stored when the run ends
    fraction_done: float
    activity: str
    sink: Sink
    resumption: Resumption | None
    rng: np.random.Generator
    start_time: float
    status: int  # pymeasure's

    def __init_subclass__(cls) -> None:
        try:
            cls._check_declarations()
        except Refused as refusal:
            raise Refused(f"{cls.__name__}: {refusal}") from None
        if "name" in vars(cls):
            PROCEDURES.add(cls.name, cls, cls.__module__)

    def __init__(self, bench: Bench | None = None, /, **values: object) -> None:
        """Without a bench, only the names, units and ranges of the values are checked."""
        declared = self.declared()
        for name in values:
            if name not in declared:
                raise unknown(f"{self.name} parameter", name, declared)
        PymeasureProcedure.__init__(self)
        for name, value in values.items():
            if declared[name].convert(value) is not None:
                setattr(self, name, value)
        self.summary = {}
        self.fraction_done = 0.0
        self.activity = ""
        self.sink = _WorkerSink(self)
        self.resumption = None
        self._checkpoint_due = -math.inf
        self._bench = bench
        if bench is not None:
            self._bind(bench)

    @classmethod
    def declared(cls) -> dict[str, Parameter[Any]]:
        """The parameters, in the order written, a subclass's own first."""
        found: dict[str, Parameter[Any]] = {}
        for owner in cls.__mro__:
            for name in vars(owner):
                if isinstance(parameter := getattr(cls, name, None), Parameter):
                    found.setdefault(name, parameter)
        return found

    @classmethod
    def presented(cls) -> Presentation:
        """Its `presentation`, with what its base classes add and a default for what is left out.

        With no `common`, its own parameters come first, and then those common in its base class.
        """
        declared, own = cls.declared(), vars(cls).get("presentation", Presentation())
        stated = [
            vars(each)["presentation"] for each in cls.__mro__ if "presentation" in vars(each)
        ]
        common: list[str] = []
        for owner in cls.__mro__:
            if (given := vars(owner).get("presentation")) and given.common is not None:
                common += given.common
                break
            if not given or given.title:  # one with no title only adds conditions to its heirs
                common += vars(owner)
        conditions = merged_conditions(stated)
        common += [name for name, parameter in declared.items() if parameter.is_required]
        common += conditions.get("array", ())  # no run on an array goes without its cell
        return Presentation(
            own.title or cls.name,
            own.group or "Your own",
            tuple(name for name in dict.fromkeys(common) if name in declared),
            conditions,
            {name: text for each in stated[::-1] for name, text in each.captions.items()},
        )

    @property
    def bench(self) -> Bench:
        if self._bench is None:
            raise Refused(f"{self.name} has no bench. Pass it one from labctl.open_bench.")
        return self._bench

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declared()}

    # What a subclass provides.

    def complete(self) -> None:
        """Fill in parameters that depend on others. The device profile then supplies the rest."""

    def finish_values(self) -> None:
        """Fill in parameters that depend on the bench, once all the others have their values."""

    def needs(self) -> tuple[str, ...]:
        """Give the roles, where they depend on the parameters."""
        return self.roles

    def declare_streams(self) -> Streams:
        """Give the streams, where they depend on the parameters."""
        return self.streams

    def declare_plots(self) -> tuple[Plot, ...]:
        """Give the plots, where they depend on the parameters."""
        return self.plots

    def declare_analyses(self) -> tuple[str, ...]:
        """Give the analyses, where they depend on the parameters."""
        return self.analyses

    def plan(self) -> Iterable[Request]:
        """List requests that cover the worst of the run. They are checked before anything turns on.

        This is also the place to refuse parameters that do not go together.
        """
        return ()

    def acquire(self) -> None:
        """Do the work, with `self.bench`, and `record` what is measured."""
        raise NotImplementedError

    # What a subclass calls.

    def record(self, stream: str, /, **columns: ArrayLike) -> None:
        """Add rows to a stream. A single value is repeated down its column."""
        self.sink.record(stream, **columns)

    def log(self, message: str) -> None:
        """Add a line to the run's log."""
        self.sink.log(message)

    def checkpoint(self, **state: ArrayLike) -> None:
        """Save what `acquire` needs to go on from here. It comes back in `resumption.state`."""
        began = time.monotonic()
        self.sink.checkpoint(state, self.rng)
        self._checkpoint_due = began + checkpoint_pause(time.monotonic() - began)

    def checkpoint_is_due(self) -> bool:
        """Say whether to save again yet, for a loop that could save far too often."""
        return time.monotonic() >= self._checkpoint_due

    def progress(self, fraction: float, activity: str = "") -> None:
        """Tell the user how much is done, from 0 to 1, and what is going on."""
        self.fraction_done, self.activity = fraction, activity
        if isinstance(self.sink, _WorkerSink):
            self.emit("progress", 100 * fraction)

    def refuse_unused(self, reason: str, *names: str) -> None:
        """Refuse any of these parameters that is not at its default. Call it in `plan`.

        `reason` says why they have no effect. A resumed run keeps whatever it was started with.
        """
        for name in () if self.resumption else names:
            if getattr(self, name) != self.declared()[name].default:
                raise Refused(f"{name} has no effect when {reason}. Leave it out.")

    def elapsed(self) -> float:
        """Seconds since the run began, on the bench's clock."""
        return self.bench.clock.now() - self.start_time

    # What runs a procedure: labctl's runner, or pymeasure's Worker.

    def check(self) -> Exposure:
        """Refuse a run that the bench cannot perform, or say the worst it can do."""
        if (type(self).acquire, type(self).perform) == (Procedure.acquire, Procedure.perform):
            raise Refused(f"{type(self).__name__} has no method `acquire`, which does the work.")
        for role in self.needs():
            self.bench.require(role)
        if self.resumption and self.resumption.pulses and not self.resumes_after_pulses:
            raise Refused(
                f"{self.resumption.parent} sent up to {self.resumption.pulses:,} pulses after its "
                f"last checkpoint, and {self.name} would send them again. Start a new run."
            )
        return self.bench.check(self._planned(), may_form=self.may_form)

    def perform(self) -> None:
        """Acquire, inside `bench.running`."""
        self.rng = self.bench.new_rng()
        if self.resumption:
            self.rng.bit_generator.state = self.resumption.rng
        self.start_time = self.bench.clock.now()
        self.acquire()

    def _planned(self) -> Iterator[Request]:
        """Lazy, so that `plan` sees the limits under which the bench checks it."""
        yield from self.plan()

    def check_parameters(self) -> None:
        self.check()

    def refresh_parameters(self) -> None:
        # pymeasure's own would fail on an optional parameter that is not set.
        PymeasureProcedure.parameter_objects(self)

    def execute(self) -> None:
        try:
            with self.bench.running(RunContext(self.should_stop, self.may_form)):
                self.perform()
        except Aborted:
            pass  # the Worker knows that it asked
        finally:
            self.bench.make_safe()

    @classmethod
    def _check_declarations(cls) -> None:
        """What the `declare_` methods give is checked in `_bind`, as it needs the values."""
        members = {
            name
            for base in cls.__mro__[1:]
            if base.__module__.partition(".")[0] in ("labctl", "procedures", "pymeasure")
            for name in (*vars(base), *inspect.get_annotations(base))
            if not isinstance(getattr(base, name, None), Parameter)
        }
        for name, parameter in inspect.getmembers(cls, lambda each: isinstance(each, Parameter)):
            check_parameter(name, parameter, members)
        check_near_misses(vars(cls))
        vars(cls).get("presentation", Presentation()).check(cls.declared())
        # A property in place of a list has no value yet.
        roles, analyses, streams, plots = (
            vars(Procedure)[name] if inspect.isdatadescriptor(each := getattr(cls, name)) else each
            for name in ("roles", "analyses", "streams", "plots")
        )
        check_list("roles", roles, str)
        check_list("analyses", analyses, str)
        check_streams(streams)
        methods = cls.declare_streams, cls.declare_plots
        are_final = methods == (Procedure.declare_streams, Procedure.declare_plots)
        check_plots(plots, streams if are_final else {})

    def _bind(self, bench: Bench) -> None:
        for role in self.needs():
            bench.require(role)
        self.complete()
        for name, parameter in self.declared().items():
            if getattr(self, name) is None and parameter.profile:
                setattr(self, name, bench.profile.get(parameter.profile))
            if getattr(self, name) is None and not parameter.optional:
                entry = (
                    f", or add device.{parameter.profile} to the bench file"
                    if parameter.profile
                    else ""
                )
                raise Refused(f"{self.name} needs a value for {name}. Give {name}=...{entry}.")
        self.finish_values()
        check_streams(streams := self.declare_streams())
        check_plots(self.declare_plots(), streams)
        check_list("analyses", self.declare_analyses(), str)
        self.DATA_COLUMNS = list(_WorkerSink(self).headings().values())


class _WorkerSink:
    """Hands the first stream to a stock pymeasure Worker, which writes it to its Results."""

    def __init__(self, procedure: Procedure) -> None:
        self._procedure = procedure

    def headings(self) -> dict[str, str]:
        columns = next(iter(self._procedure.declare_streams().values()), {})
        return {
            name: f"{name} ({column.units})" if column.units else name
            for name, column in columns.items()
            if not column.shape
        }

    def record(self, stream: str, /, **columns: ArrayLike) -> None:
        if stream == next(iter(self._procedure.declare_streams())):
            headings = self.headings()
            arrays = np.broadcast_arrays(*(np.atleast_1d(columns[name]) for name in headings))
            batch = {
                heading: a.tolist() for heading, a in zip(headings.values(), arrays, strict=True)
            }
            self._procedure.emit("batch results", batch)

    def log(self, message: str) -> None:
        logging.getLogger(__name__).info(message)

    def note_temperature(self) -> None:
        thermal = self._procedure.bench.thermal
        self._procedure.summary["temperature_degC"] = thermal.sample_temperature()

    def checkpoint(self, state: Mapping[str, ArrayLike], rng: np.random.Generator) -> None:
        """A Worker's run cannot be resumed."""
