"""The data that ships with labctl."""

from importlib.resources import files
from pathlib import Path


def data_folder(name: str) -> Path:
    """An editable install holds a copy of data/ that goes stale, so a checkout uses its own."""
    checkout = Path(__file__).parents[2]
    if (checkout / "pyproject.toml").exists():
        return checkout / "data" / name
    return Path(str(files("labctl_data") / name))
