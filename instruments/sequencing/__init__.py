"""Plays sequences: in pieces that fit a fast source, or step by step with a pulser and an SMU."""
