"""Training in situ. It reaches cells only through the Array and Entropy roles."""
