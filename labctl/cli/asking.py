"""Questions to the person at the terminal."""

import sys

from instruments.bench import Bench
from instruments.safety.exposure import Exposure
from labctl.benches.operators import TerminalOperator


def ask(question: str, answers: tuple[str, ...]) -> str:
    """Enter alone gives the first answer, and the start of an answer is enough."""
    if (answer := TerminalOperator().ask(question, answers)) is None:
        raise KeyboardInterrupt  # nobody is there
    return answer


def confirm_if_live(bench: Bench, what: str, exposure: Exposure, yes: bool) -> None:
    if bench.simulated or yes or not (sys.stdin and sys.stdin.isatty()):
        return
    if ask(f"LIVE: {what} on {bench.name} applies {exposure}. Start?", ("no", "yes")) == "no":
        print("Nothing was applied.", file=sys.stderr)
        raise KeyboardInterrupt
