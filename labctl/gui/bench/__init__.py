"""The connection to the bench, and the view of its array."""
