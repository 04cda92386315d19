"""labctl's packages have plain names, which a user's own file can take first."""

# Importing pathlib would add a sixth to the time that `import labctl` takes.
# ruff: noqa: PTH110, PTH118, PTH120

import importlib.util
from os.path import dirname, exists, join, normcase, realpath


def refuse_shadowed_packages() -> None:
    beside_labctl = dirname(_folder_of(__file__))
    for name in ("procedures", "instruments", "simulated_backends"):
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and _folder_of(spec.origin) != join(beside_labctl, name):
            raise ImportError(
                f"{spec.origin} hides labctl's own '{name}' package. Rename that file or folder, "
                "or install labctl in an environment without it."
            )
    if exists(join(beside_labctl, "instruments", "abstract_instruments")):
        raise ImportError(
            "InstrumentKit and labctl both install a package named 'instruments'. "
            "Give each a virtual environment of its own."
        )


def _folder_of(file: str) -> str:
    return dirname(normcase(realpath(file)))
