import numpy as np
import pytest
from scipy import stats

import labctl
from labctl.analysis.networks.uncertainty import auroc, negative_log_likelihood, predictive_entropy


def test_entropy_likelihood_and_auroc_agree_with_scipy():
    rng = np.random.default_rng(0)
    probabilities = np.vstack([rng.dirichlet([0.3] * 4, 20), [1, 0, 0, 0]])
    assert predictive_entropy(probabilities) == pytest.approx(
        stats.entropy(probabilities.T, base=2)
    )
    labels = rng.integers(4, size=20)
    exact = -stats.multinomial.logpmf(np.eye(4)[labels], 1, probabilities[:20]).mean()
    assert negative_log_likelihood(probabilities[:20], labels) == pytest.approx(exact)
    usual, unusual = rng.integers(10, size=50), rng.integers(3, 14, size=30)
    assert auroc(usual, unusual) == pytest.approx(stats.mannwhitneyu(unusual, usual)[0] / 1500)


def test_calibration_error_is_the_weighted_gap_between_confidence_and_accuracy():
    streams = {
        "p": {"label": labctl.Column(dtype="i8"), "probabilities": labctl.Column(shape=(2,))}
    }
    with (
        labctl.open_bench("sim:b1500:resistor") as bench,
        labctl.session(bench, "mine", streams) as session,
    ):
        session.record("p", label=[0] * 21 + [1] * 9, probabilities=[0.9, 0.1])
        session.record("p", label=[1] * 10, probabilities=[0.4, 0.6])
    result = labctl.analyse(labctl.load(session.path), "uncertainty")
    assert result["calibration_error"] == pytest.approx(0.75 * 0.2 + 0.25 * 0.4)
    assert "outlier_auroc" not in result
