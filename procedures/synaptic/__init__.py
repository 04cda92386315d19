"""Spikes, and the short-term and long-term plasticity that they cause."""
