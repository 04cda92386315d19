"""Questions to the person at the terminal."""

import sys

from instruments.bench import Bench
from instruments.safety.exposure import Exposure


def ask(question: str, answers: tuple[str, ...]) -> str:
    """Enter alone gives the first answer, and the start of an answer is enough."""
    while True:
        print(f"{question} [{' / '.join(answers)}] ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise KeyboardInterrupt  # nobody is there
        for answer in answers:
            if answer.startswith(line.strip().lower()):
                return answer


def confirm_if_live(bench: Bench, what: str, exposure: Exposure, yes: bool) -> None:
    if bench.simulated or yes or not (sys.stdin and sys.stdin.isatty()):
        return
    if ask(f"LIVE: {what} on {bench.name} applies {exposure}. Start?", ("no", "yes")) == "no":
        print("Nothing was applied.", file=sys.stderr)
        raise KeyboardInterrupt
