"""The judge's maths, on features whose truth is known."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.metrics import roc_auc_score
from torch.nn.functional import normalize

from eigenlens.auditing import heads, repairs
from eigenlens.auditing.features import Features, bundles
from eigenlens.auditing.judge import Judge
from eigenlens.auditing.mixture import Classifier, Tails
from eigenlens.auditing.signals import Placed


def rows(count, parts=2, blur=0.6, seed=0):
    """Each part is a noisy view of its row, in a basis of its own, so only fitted heads can match them."""
    torch.manual_seed(0)
    bases = torch.randn(parts, 10, 24)
    torch.manual_seed(seed + 1)
    hidden = torch.randn(count, 10)
    vectors = [normalize((hidden + blur * torch.randn(count, 10)) @ basis) for basis in bases]
    owners = np.arange(count)
    return Features(vectors, np.tile(owners[:, None], parts), owners, bundles(owners))


def spoil(features, share, part=0):
    wrong = np.arange(len(features.values)) < share * len(features.values)
    features.values[wrong, part] = np.roll(features.values[wrong, part], 7)
    return wrong


def probabilities(log_odds):
    return expit(log_odds.logsumexp(dim=1).numpy())


def test_a_heads_score_is_the_gaussian_log_likelihood_ratio(monkeypatch):
    monkeypatch.setattr(heads, "SHRINKAGE", 0)
    data, part = torch.randn(500, 7) @ (torch.eye(7) + 0.4 * torch.randn(7, 7)), torch.arange(7) < 3
    head = heads.Head.fit(heads.Moments.of(data, torch.full((500,), 1e4)), part)

    def density(x):
        return multivariate_normal(x.mean(0), np.cov(x.T, bias=True)).logpdf(x)

    expected = density(data.numpy()) - density(data[:, :3].numpy()) - density(data[:, 3:].numpy())
    own, rest = head.variates(data)
    found = head.log_ratio(own, rest).numpy()
    np.testing.assert_allclose(found - found.mean(), expected - expected.mean(), atol=0.01)
    np.testing.assert_allclose(head.log_ratio(own, rest, all_pairs=True).diagonal(), found, atol=1e-3)
    torch.testing.assert_close(head.part_variates(data[:, :3], part), own, atol=1e-4, rtol=0)


def test_the_classifier_recovers_the_density_ratio_from_a_mixture():
    real = torch.cat([torch.randn(14000, 1), 2 + torch.randn(6000, 1)])
    classify = Classifier.fit(real, [2 + torch.randn(20000, 1)], np.array([0.3]))
    points = torch.tensor([[0.0], [1.0], [2.0]])
    torch.testing.assert_close(classify(points), 2 * points - 2, atol=0.15, rtol=0)


@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_the_interval_holds_the_true_share(share):
    rng, held = np.random.default_rng(0), 0
    for _ in range(60):
        real = rng.normal(size=(2000, 1)) + 2.5 * (rng.random((2000, 1)) < share)
        found = Tails(real, [rng.normal(2.5, size=(2000, 1))]).estimate([0])
        held += found.low <= share <= found.high
        assert found.high - found.low < 0.2
    assert held >= 55


@pytest.mark.parametrize("share", [0, 0.05, 0.2, 0.5])
def test_the_probabilities_are_calibrated(share):
    wrong = spoil(features := rows(2500), share)
    found = probabilities(Judge(features, [0]).log_odds)
    assert found.mean() == pytest.approx(share, abs=0.02 + 0.04 * share)
    if share >= 0.2:
        assert roc_auc_score(wrong, found) > 0.95
        assert wrong[found > 0.9].mean() > 0.9
        assert wrong[unsure := (found > 0.1) & (found < 0.9)].mean() == pytest.approx(
            found[unsure].mean(), abs=0.12
        )


@pytest.mark.parametrize("part", range(3))
def test_one_wrong_column_is_named_and_counted_whole(part):
    wrong = spoil(features := rows(1500, parts=3), 0.2, part)
    judge = Judge(features, [0, 1, 2])
    assert judge.estimate.shares[part] == pytest.approx(0.2, abs=0.05)
    assert (judge.log_odds.argmax(dim=1)[wrong] == part).float().mean() > 0.9


def test_features_that_say_nothing_give_no_estimate():
    judge = Judge(rows(1500, blur=100), [0])
    assert (judge.covered, judge.estimate.high) == ([], 1)
    assert probabilities(judge.log_odds).max() < 0.05


def test_rows_outside_the_sample_are_scored_as_well():
    spoil(sample := rows(2500), 0.3)
    wrong = spoil(others := rows(1500, seed=1), 0.3)
    found = probabilities(Judge(sample, [0]).score(others))
    assert found.mean() == pytest.approx(0.3, abs=0.04)
    assert roc_auc_score(wrong, found) > 0.95


def test_a_shifted_block_is_found_and_scattered_errors_are_not_one():
    features = rows(1500)
    scattered = np.random.default_rng(0).permutation(800)[:200]
    features.values[scattered, 0] = np.roll(scattered, 1)
    features.values[1000:1040, 0] += 1
    judge = Judge(features, [0])
    (shift,) = repairs.shifts(judge, Placed(features, judge.space))
    assert shift.step == -1
    assert len(set(shift.rows) ^ set(range(1000, 1040))) <= 4


def test_the_best_replacement_is_mostly_the_original():
    wrong = spoil(features := rows(1000, blur=0.3), 0.1)
    judge, places = Judge(features, [0]), np.flatnonzero(wrong)
    doubt, placed = probabilities(judge.log_odds), Placed(features, judge.space)
    best = repairs.replacements(judge, placed, 0, places, np.arange(1000), doubt, 1)[:, 0]
    assert (features.values[best, 0] == places).mean() > 0.8


@pytest.mark.parametrize("seed", range(20))
def test_runs_are_the_best_of_all_choices(seed):
    gains = np.random.default_rng(seed).normal(0.3, 2, 9)

    def total(inside):
        return gains @ inside - 1.5 * (np.diff(inside, prepend=0) == 1).sum()

    found = sum(gains[start:stop].sum() - 1.5 for start, stop in repairs.runs(gains, 1.5))
    assert found == pytest.approx(max(total(np.array(x)) for x in product((0, 1), repeat=9)))
