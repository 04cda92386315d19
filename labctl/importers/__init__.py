"""Turns the files of other programs into runs."""
