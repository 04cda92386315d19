"""Trained networks: how well they know their own errors, and what accuracy costs."""
