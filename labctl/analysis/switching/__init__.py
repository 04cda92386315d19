"""Cells that set and reset: I-V loops, conduction, endurance, retention and array yield."""
