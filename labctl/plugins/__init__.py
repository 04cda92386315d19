"""Finds procedures, analyses, models and drivers by name, the user's own among them."""
