"""Noisy weights: what `bayesnn` and a placed PyTorch model share."""
