"""The quality of a run's random bits."""

import math
from functools import partial

import numpy as np

from instruments.core.errors import Refused
from instruments.core.roles import Floats, Singles
from labctl.analysis.core.registry import register_analysis
from labctl.analysis.core.results import (
    SHARE,
    Method,
    Remark,
    Result,
    Value,
)
from labctl.analysis.tables.columns import measured_tables, table_with
from labctl.analysis.tables.plot_tables import register_table
from labctl.analysis.tables.table import Table
from labctl.plotting import Axis, Figure, Panel
from labctl.randomness.bits import MOST_ESTIMATED_BITS, SEEDED, Bits, blocks
from labctl.storage.reader import Run

_LAGS = 100
_BAND = 1.96  # standard errors, for 95 %
_MOST_COMPARED = 1024  # sources, each with every other
# "Bayesian neural network with unified entropy source and synapse weights using 3D 16-layer
# Fe-diode array"
_PUBLISHED_MIN_ENTROPY = "0.99965, measured on a 16-layer Fe-diode array"
_VERDICTS = {True: "pass", False: "fail", None: "too few bits"}
_METHOD = "the sign of each sample; SP 800-22, and SP 800-90B without assuming IID"


@register_analysis("entropy")
def entropy(run: Run) -> Result:
    """Health, correlation, SP 800-22 verdicts and min-entropy of the first 10 million raw bits.

    `labctl randomness` gives every p-value and estimate.
    """
    from labctl.randomness.assessment import assess  # slow to import

    bits = _rounds(run)
    found, ones = assess(bits.ravel()), bits.mean(axis=0)
    conditioned = (each.rows for each in measured_tables(run) if "conditioned_bits" in each)
    passed = len(found["sp800_22_verdicts"]) - len(found["sp800_22_failed"])
    of_sources = np.log2(1 / np.maximum(ones, 1 - ones))
    result = Result(
        Method("entropy_method", _METHOD),
        Value("sources", bits.shape[1]),
        Value("raw", 8 * table_with(run, "raw_bits").rows, "bits"),
        Value("conditioned", 8 * sum(conditioned), "bits"),
        Value("analysed", bits.size, "bits"),
        Value("unhealthy_sources", table_with(run, "failed_sources")["failed_sources"][-1]),
        Remark("sp800_22_verdict", _VERDICTS[found["sp800_22_passed"]]),
        Value("sp800_22_tests_passed", passed),
        Remark("sp800_22_tests_failed", found["sp800_22_failed"] or None),
        Remark("sp800_22_tests_not_run", list(found["sp800_22_not_run"]) or None),
        Remark("sp800_90b_basis", found["sp800_90b_basis"]),
        Value("sp800_90b_min_entropy", found["sp800_90b_min_entropy"], count=bits.size),
        Value("plain_min_entropy", found["plain_min_entropy"], count=bits.size),
        Remark("published_min_entropy", _PUBLISHED_MIN_ENTROPY),
        Value("mean_source_plain_min_entropy", of_sources.mean(), count=len(of_sources)),
        *_against_band("autocorrelation", *(lags := autocorrelation(bits))),
        *_against_band("source_correlation", *correlation_between_sources(bits)),
        figure=partial(_figure, *lags, ones, len(bits)),
    )
    return result.add(Remark("note", SEEDED)) if run.simulated else result


def _figure(correlation: Floats, band: float, ones: Floats, rounds: int) -> Figure:
    lags = Panel(Axis("lag", whole=True), Axis("autocorrelation"))
    lags.points(np.arange(1, len(correlation) + 1), correlation)
    if len(correlation):
        lags.horizontal(-band, "95 % by chance", "fit", to=band)
    reach = _BAND / 2 / math.sqrt(rounds)
    bias = Panel(Axis("source", whole=True), Axis("ones", "share"))
    bias.points(np.arange(len(ones)), ones)
    bias.horizontal(0.5 - reach, "95 % by chance", "fit", to=0.5 + reach)
    return Figure("Random bits", lags, bias)


@register_table("bit_autocorrelation")
def bit_autocorrelation(run: Run) -> Table:
    values, band = autocorrelation(_rounds(run))
    limit = np.full(len(values), band)
    return Table(
        lag=(np.arange(1, len(values) + 1), ""),
        autocorrelation=(values, ""),
        upper_limit=(limit, ""),
        lower_limit=(-limit, ""),
    )


@register_table("source_bias")
def source_bias(run: Run) -> Table:
    sources = table_with(run, "source")["source"]
    return Table(source=(sources, ""), share_of_ones=(_rounds(run).mean(axis=0), ""))


def autocorrelation(bits: Bits) -> tuple[Floats, float]:
    """Of each source with its own past, from lag 1, averaged over sources; and the 95 % band."""
    scores = _standardised(bits)
    if scores.size == 0:
        return np.empty(0), math.nan
    products = [
        np.vdot(scores[lag:], scores[:-lag]) / scores[lag:].size for lag in range(1, _LAGS + 1)
    ]
    # Taking out a source's own mean lowers every lag by one over its length.
    return np.array(products, float) + 1 / len(scores), _BAND / math.sqrt(scores.size)


def correlation_between_sources(bits: Bits) -> tuple[Floats, float]:
    """Of each pair in the same round; and the 95 % band."""
    scores = _standardised(bits[:, :_MOST_COMPARED])
    pairs = (scores.T @ scores)[np.triu_indices(scores.shape[1], 1)]
    return pairs.astype(float) / len(bits), _BAND / math.sqrt(len(bits))


def _against_band(name: str, values: Floats, band: float) -> list[Value]:
    if (count := values.size) == 0:
        return []
    return [
        Value(f"{name}_band", band),
        Value(f"{name}_inside_band", np.mean(np.abs(values) <= band), SHARE, count=count),
        Value(f"{name}_largest", np.abs(values).max(), count=count),
    ]


def _standardised(bits: Bits) -> Singles:
    """Without the sources that never change."""
    ones = bits.mean(axis=0)
    varies = (ones > 0) & (ones < 1)
    mean = ones[varies].astype(np.float32)
    scores: Singles = (bits.compress(varies, axis=1) - mean) / np.sqrt(mean * (1 - mean))
    return scores


def _rounds(run: Run) -> Bits:
    """Rounds × sources."""
    packed = table_with(run, "raw_bits").read("raw_bits", slice(MOST_ESTIMATED_BITS // 8))
    bits = blocks(np.unpackbits(packed), table_with(run, "source").rows)
    if len(bits) <= _LAGS:
        raise Refused(f"{run.path} has too few bits from each source. Use `labctl randomness`.")
    return bits
