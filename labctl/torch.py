"""The PyTorch bridge. It needs the `torch` extra."""

from labctl.learning.deep import PlacedModel, place

__all__ = ["PlacedModel", "place"]
