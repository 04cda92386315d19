"""Device physics, the circuit that holds it, and instruments that behave like real ones."""
