"""A network's weights, held in pairs of cells or in software."""
