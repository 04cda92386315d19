"""Choosing a procedure and its values."""
