"""One value that says what to run, on which bench, and with which labels."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from instruments.bench import Bench
from instruments.core.errors import Refused
from labctl.benches.bench_file import BenchSpec, read_bench
from labctl.benches.connect import open_spec
from labctl.running.continuation import Continuation
from labctl.storage.labels import MEASURED_LABELS, Labels, amount_of
from procedures.framework.procedure import Procedure


@dataclass(frozen=True)
class RunSpec:
    """The command line, scripts, the window, plans and dry runs each make one for the runner."""

    kind: type[Procedure]
    values: Mapping[str, object] = field(default_factory=dict)
    bench: Bench | BenchSpec | str | Path | None = None  # one that is open, or one to open
    labels: Labels = field(default_factory=Labels)
    out: str | Path | None = None
    seed: int | None = None
    transcript: bool = False
    continuation: Continuation | None = None

    def bench_to_open(self) -> BenchSpec:
        """By default `LABCTL_BENCH`, or else the procedure's own simulated bench."""
        assert not isinstance(self.bench, Bench)
        # Making the procedure refuses a misspelt parameter before anything is connected.
        usual = self.kind(None, **self.values).default_bench
        if isinstance(self.bench, BenchSpec):
            return self.bench
        return read_bench(self.bench or os.environ.get("LABCTL_BENCH") or usual)

    @contextmanager
    def prepared(self) -> Iterator[Procedure]:
        """The procedure on its bench. A bench that is opened for it is closed afterwards."""
        with self._opened() as bench:
            procedure = self.kind(bench, **self.labelled_values())
            procedure.resumption = self.continuation
            yield procedure

    def labelled_values(self) -> dict[str, object]:
        """The values, with the labelled area or thickness for a procedure that takes one.

        A label goes before a setting in every analysis, so the two must not disagree.
        """
        values, declared = dict(self.values), self.kind.declared()
        for name in () if self.continuation else MEASURED_LABELS.keys() & declared:
            if (labelled := amount_of(name, self.labels.fields.get(name, ""))) is None:
                continue
            given = declared[name].convert(values.get(name))
            if given is not None and not math.isclose(given, labelled.number):
                raise Refused(f"The setting {name} and the label {name} differ. Give only one.")
            if name != "temperature":  # stating a temperature must not turn on a heater
                values[name] = labelled.number
        return values

    def _opened(self) -> Bench | nullcontext[Bench]:
        if not isinstance(self.bench, Bench):
            sample = self.continuation.checkpoint["bench"] if self.continuation else None
            return open_spec(self.bench_to_open(), self.seed, sample, transcript=self.transcript)
        if self.seed is not None:
            raise Refused("This bench is already open. Give the seed to open_bench.")
        return nullcontext(self.bench)
