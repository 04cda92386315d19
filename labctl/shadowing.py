"""labctl's packages have plain names, which a user's own file can take first."""

import importlib.util
from pathlib import Path


def refuse_shadowed_packages() -> None:
    beside_labctl = Path(__file__).resolve().parent.parent
    for name in ("procedures", "instruments", "simulated_backends"):
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != beside_labctl / name:
            raise ImportError(
                f"{spec.origin} hides labctl's own '{name}' package. Rename that file or folder, "
                "or install labctl in an environment without it."
            )
    if (beside_labctl / "instruments" / "abstract_instruments").exists():
        raise ImportError(
            "InstrumentKit and labctl both install a package named 'instruments'. "
            "Give each a virtual environment of its own."
        )
