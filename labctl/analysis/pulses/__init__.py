"""What pulses do to a cell: its response, states, energy and short-term memory."""
