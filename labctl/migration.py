"""Turns the parameters that an earlier release stored into today's."""

from typing import Any

from labctl.storage.reader import Run


def current_parameters(run: Run) -> dict[str, Any]:
    """The values with which today's procedure applies what the stored run applied."""
    return run.parameters
