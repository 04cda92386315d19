"""Synaptic transistors: their curves, their response to spikes, and their gate stack."""
