"""Turns a run's readings into results. `core` has the parts, and the other folders the analyses."""
