"""An array whose lines reach the sources through the relays of a matrix."""

from collections.abc import Sequence

import numpy as np

from instruments.core.roles import Indices
from simulated_backends.circuit.sample import Circuit, ShortCircuit


def lines_of(rows: Sequence[int], columns: Sequence[int], gates: Sequence[int]) -> Indices:
    """Terminals × cells: the matrix output that each is on. Cells go row by row."""
    channel = [np.repeat(rows, len(columns)), np.tile(columns, len(rows))]
    return np.array([*channel, gates] if gates else channel)


def rewire(
    circuit: Circuit, lines: Indices, inputs: Sequence[int], closed: set[tuple[int, int]]
) -> None:
    """Node n is input `inputs[n]` with all the lines on it. Every other line floats by itself.

    `closed` holds the relays as (input, output).
    """
    nodes = {source: node for node, source in enumerate(inputs)}
    node_of: dict[int, int] = {}
    for source, output in sorted(closed):
        if output in node_of:
            raise ShortCircuit(f"Two inputs of the matrix meet on output {output}.")
        node_of[output] = nodes.setdefault(source, len(nodes))
    table = np.full(max(lines.max(), *node_of, 0) + 1, -1)
    table[list(node_of)] = list(node_of.values())
    floating = np.unique(lines[table[lines] < 0])
    table[floating] = len(nodes) + np.arange(len(floating))
    circuit.rewire(table[lines], len(nodes) + len(floating))
