"""The connection to the bench, and the bar that shows it."""
