"""Takes the turns of one interpreter: a contender's name comes in, and a line of JSON goes out."""

import io
import json
import os
import sys
import time
from pathlib import Path

from catalogue import ON_REQUEST, ROWS

OURS = "labctl"


def processor_time() -> float:
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def main(name: str, folder: str, clock: str) -> None:
    row = (ROWS | ON_REQUEST)[name]
    answers, sys.stdout = sys.stdout, io.StringIO()  # libraries print
    if clock == "processor":
        time.perf_counter = processor_time  # so that a rate which labctl reports follows too
    for line in sys.stdin:
        contender = row.ours if line.strip() == OURS else row.peers[line.strip()].contender
        try:
            answer = contender(Path(folder))
        except ModuleNotFoundError as error:
            answer = None, f"{error.name} is not installed"
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
