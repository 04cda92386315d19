"""The PyTorch bridge. It needs the `torch` extra."""

from labctl.learning.deep import PlacedModel, deploy, place

__all__ = ["PlacedModel", "deploy", "place"]
