"""The table that a campaign ends in."""

from labctl.campaigns.jobs import OWN_KEYS
from labctl.campaigns.journal import Row
from labctl.campaigns.schedule import Item
from labctl.storage.csv_tables import flattened

_LEADING: tuple[str, ...] = ("run", "sample", "device", "procedure", "round")


def table_rows(done: list[tuple[Item, Row]], simulated: bool) -> list[Row]:
    """A setting gets `_setting` after its name where a result could have that name too."""
    taken = {*OWN_KEYS, "method"}
    taken |= {key for _, row in done for key, _ in flattened(row.get("summary", {}))}
    table = []
    for item, row in done:
        line = {key: row[key] for key in _LEADING if key in row}
        for name, value in item.varied.items():
            line[name + "_setting" * (name in taken)] = str(value) if type(value) is list else value
        table.append(
            line | {k: v for k, v in row.items() if k in OWN_KEYS} | {"simulated": simulated}
        )
    return table
