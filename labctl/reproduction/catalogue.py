"""The papers, and their experiments in the order of the report."""

from collections.abc import Sequence
from typing import NamedTuple

from instruments.core.errors import unknown
from labctl.reproduction.experiments import (
    ann,
    bayesnn,
    cbram,
    entropy,
    fe_diode,
    noise,
    rc,
    transistor,
)
from labctl.reproduction.jobs import Experiment

_NOT_IN_PAPER = "not in the paper", ""
_UNSAID = "not said to be measured"


class Paper(NamedTuple):
    name: str
    title: str
    experiments: tuple[Experiment, ...]


PAPERS = (
    Paper(
        "fe-diode",
        "Bayesian neural network with unified entropy source and synapse weights using 3D "
        "16-layer Fe-diode array",
        (
            Experiment(fe_diode.cell_states, "Fig. 1d"),
            Experiment(fe_diode.array_states, "Fig. 1e"),
            Experiment(fe_diode.conduction, "Fig. 2d, h, i"),
            Experiment(fe_diode.program_energy, "Table 1"),
            Experiment(fe_diode.polarisation, *_NOT_IN_PAPER),
            Experiment(fe_diode.retention, *_NOT_IN_PAPER),
            Experiment(noise.hrs_noise, "Fig. 1g, 2b, c", long=True),
            Experiment(noise.shot_noise, "Fig. 2e"),
            Experiment(noise.lrs_noise, "Fig. 2f, g"),
            Experiment(noise.resistor_noise, *_NOT_IN_PAPER),
            Experiment(entropy.random_bits, "Supplementary Table 1"),
            Experiment(entropy.temperature, "Fig. 4d", trains=True, long=True),
            Experiment(bayesnn.mnist, "Fig. 4a-c, e-g", trains=True, long=True),
            Experiment(bayesnn.four_levels, *_NOT_IN_PAPER, trains=True, long=True),
            Experiment(bayesnn.one_chip, "Supplementary Fig. 10, 11", trains=True),
            Experiment(bayesnn.fashion, "Supplementary Fig. 12", _UNSAID, trains=True, long=True),
            Experiment(bayesnn.cifar, "Supplementary Fig. 13", _UNSAID, trains=True, long=True),
        ),
    ),
    Paper(
        "transistor",
        "An Artificial Neural Network Based on Oxide Synaptic Transistor for Accurate and Robust "
        "Image Recognition",
        (
            Experiment(transistor.impedance, "Fig. 1b, c"),
            Experiment(transistor.transfer, "Fig. 1e"),
            Experiment(transistor.pulse_trains, "Fig. 1g, h"),
            Experiment(transistor.facilitation, "Fig. 1i"),
            Experiment(transistor.decay, "Fig. 2d, e"),
            Experiment(transistor.potentiation, "Fig. 1f, 4b, c, 5a"),
            Experiment(transistor.contrast, "Fig. 7"),
            Experiment(ann.ann, "Fig. 3 to 7", trains=True, long=True),
        ),
    ),
    Paper(
        "cbram",
        "Pulse-stream impact on recognition accuracy of reservoir computing from SiO₂-based low "
        "power memory devices",
        (
            Experiment(cbram.loops, "Fig. 2"),
            Experiment(cbram.modes, "Fig. 2"),
            Experiment(cbram.relaxation, "Fig. 3", long=True),
            Experiment(cbram.streams, "Fig. 5, S4, S5", long=True),
            Experiment(cbram.stream_memory, "Fig. 5", long=True),
            Experiment(rc.rc, "Fig. 7", "simulated", trains=True, long=True),
            Experiment(rc.trade_off, "Table I, Fig. 6", "simulated", trains=True, long=True),
            Experiment(rc.series, "not in the paper", "simulated", trains=True, long=True),
        ),
    ),
)


def choose(names: Sequence[str]) -> list[Paper]:
    """The named papers and experiments, or with no names all of them."""
    known = [paper.name for paper in PAPERS]
    known += [each.name for paper in PAPERS for each in paper.experiments]
    for name in names:
        if name not in known:
            raise unknown("paper or experiment", name, known)
    chosen = []
    for paper in PAPERS:
        whole = not names or paper.name in names
        if experiments := tuple(e for e in paper.experiments if whole or e.name in names):
            chosen.append(paper._replace(experiments=experiments))
    return chosen
