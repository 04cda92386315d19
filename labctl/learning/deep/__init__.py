"""PyTorch models on the arrays. Importing this package is refused if PyTorch is missing."""

from importlib.util import find_spec

from instruments.core.errors import Refused

if find_spec("torch") is None:
    raise Refused(
        'This needs PyTorch. Install labctl with its extra, as in: pip install ".[torch]"'
    )
