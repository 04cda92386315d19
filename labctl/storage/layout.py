"""What the writer and the reader of a run file agree on."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT = 1
EXPORT_MARK = "# labctl export"  # the first cell of a run's CSV
FLAGS = "labctl_status"  # an import's flags as a column, under a name that its source will not use
TEXTS = "transcript", "log", "summary", "cost"  # datasets that hold lines of text
TEXT_PIECE = 1024  # SWMR allows only fixed-length strings, so longer text takes several


def lock_path(path: Path) -> Path:
    """Locked for as long as the writing process lives."""
    return path.with_name(path.name + ".lock")


def text_pieces(text: str) -> NDArray[np.bytes_]:
    data = text.encode(errors="replace")
    return np.array(
        [data[i : i + TEXT_PIECE] for i in range(0, len(data), TEXT_PIECE)], f"S{TEXT_PIECE}"
    )


def plain(value: Any) -> Any:
    """The same value in JSON's types. JSON has no NaN or infinity, so those become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def to_json(value: Any) -> str:
    return json.dumps(plain(value), default=str)
