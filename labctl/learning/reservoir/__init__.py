"""The reservoir computer on CBRAM."""
