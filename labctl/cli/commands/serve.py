"""`labctl serve`."""

import json
import signal
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.benches.serving import serve


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--bench",
        required=True,
        help="a simulated bench such as sim:b1500:rram, or a bench file with a [simulation] "
        "table, whose real addresses are not opened",
    )
    parser.add_argument(
        "--write-bench",
        required=True,
        type=Path,
        metavar="FILE.toml",
        help="where to write the bench file for the served instruments",
    )
    parser.add_argument(
        "--realtime", action="store_true", help="let operations take as long as on hardware"
    )
    parser.add_argument("--seed", type=int, help="chooses the simulated device and its noise")


def main(arguments: Namespace) -> None:
    with serve(arguments.bench, seed=arguments.seed, realtime=arguments.realtime) as served:
        path = served.write_bench(arguments.write_bench)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(json.dumps(served.addresses), flush=True)
        print(f"Serving simulated instruments as {path}. Ctrl-C stops.", file=sys.stderr)
        while True:
            time.sleep(1)  # unlike a wait on an Event, Ctrl-C interrupts this on Windows
