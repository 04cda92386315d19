"""PyTorch models on the arrays. Importing this package is refused if PyTorch is missing."""

from importlib.util import find_spec

import lazy_loader

from instruments.core.errors import Refused

if find_spec("torch") is None:
    raise Refused(
        'This needs PyTorch. Install labctl with its extra, as in: pip install ".[torch]"'
    )

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
