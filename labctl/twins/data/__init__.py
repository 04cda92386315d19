"""What a twin is fitted to: the sweeps, pulse responses and noise that some runs hold."""
