"""The Bayesian network on Fe-diodes."""
