"""Stored runs: listing, searching and opening them."""
