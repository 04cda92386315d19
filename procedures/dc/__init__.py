"""Sweeps and small signals: IV loops, forming, transistor curves and impedance."""
