"""What other processes do for the window: one measures, and one checks and computes."""
