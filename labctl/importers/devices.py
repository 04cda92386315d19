"""The devices in a run. An imported one may hold records of several."""

from collections import defaultdict
from dataclasses import replace

from labctl.storage.reader import Run, Stream


def each_device(run: Run) -> list[Run]:
    """One run for each device, with its records and its label."""
    records: dict[str, dict[str, Stream]] = defaultdict(dict)
    for name, stream in run.streams.items():
        records[stream.source.device if stream.source else ""][name] = stream
    if len(records.keys() - {""}) < 2:
        return [run]
    return [replace(run, device=name, streams=records[name]) for name in sorted(records)]
