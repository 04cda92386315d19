"""Expected errors. Each message is a sentence that names the cause and the remedy."""

import difflib
from collections.abc import Iterable


class LabctlError(Exception):
    """The base class of labctl's errors. Its message names the cause and the remedy."""


class Refused(LabctlError, ValueError):
    """A request is invalid or unsafe, and was not carried out."""


class InstrumentError(LabctlError):
    """An instrument reported an error, or answered wrongly or not at all."""


class OutputsUnknown(InstrumentError):
    """Outputs could not be confirmed off, so the sample may still be biased."""


class Aborted(LabctlError):
    """The user asked the run to stop."""


class Terminated(SystemExit):
    """The process was told to end, as by SIGTERM."""

    def __init__(self, signal: int) -> None:
        super().__init__(128 + signal)


def unknown(kind: str, name: str, choices: Iterable[str]) -> Refused:
    """The refusal for a name that is not among the choices, with the nearest one."""
    known = sorted(choices)
    nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return Refused(f"There is no {kind} '{name}'.{hint} Choose from: {', '.join(known) or 'none'}.")
