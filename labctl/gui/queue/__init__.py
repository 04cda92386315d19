"""The runs to come."""
