"""Statistical tests and min-entropy estimates for streams of bits."""
