"""Cells behind a switch matrix, and what their neighbours feel."""
