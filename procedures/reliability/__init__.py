"""How long a cell lasts: endurance and retention."""
