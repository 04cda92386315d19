"""Pulses and the reads that follow them."""
