"""What a procedure is made of: its base classes, parameters and streams."""
