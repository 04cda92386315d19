"""The three papers' experiments, rerun on simulated benches and set beside the papers."""
