"""Oscilloscopes that record an amplifier's output."""
