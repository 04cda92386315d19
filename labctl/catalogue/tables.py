"""Runs as a pandas table."""

from datetime import datetime

import pandas

from labctl.catalogue.selecting import Runs, find


def table(*runs: Runs, **equal: object) -> pandas.DataFrame:
    """A pandas table with one row for each run: its labels, settings, results and cost.

    It takes what `find` takes. Numbers are in SI units, which are in the table's `attrs["units"]`.
    """
    columns = find(*runs, **equal).variables()
    found = pandas.DataFrame(
        {
            each.name: pandas.Series(
                each.values, dtype=float if each.is_numeric and None in each.values else None
            )
            for each in columns
        }
    )
    # By the clock of the computer that measured, since one column cannot mix time zones.
    times = [datetime.fromisoformat(each).replace(tzinfo=None) for each in found["start_time"]]
    found["start_time"] = pandas.to_datetime(times)
    found.attrs["units"] = {each.name: each.unit for each in columns if each.unit}
    return found
