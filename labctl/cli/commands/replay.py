"""`labctl replay`."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from labctl.running.replaying import replay
from labctl.storage.reader import load_transcript


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.h5", help="a run made with --transcript")
    parser.add_argument(
        "--print", action="store_true", help="only print the messages, as lines of JSON"
    )


def main(arguments: Namespace) -> None:
    if arguments.print:
        print(*load_transcript(arguments.file), sep="\n")
        return
    with tempfile.TemporaryDirectory() as folder:
        run = replay(arguments.file, Path(folder) / "replay.h5")
        rows = sum(stream.rows for stream in run.streams.values())
    print(f"The drivers followed the transcript, and read {rows:,} rows from it.")
