"""Each plugin against its formula, written out with loops."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from eigenlens.losses import (
    GSCP,
    KCL,
    RCL,
    SSC,
    Context,
    Cosine,
    HardestHinge,
    InfoNCE,
    LossMixture,
    PhotoToPhoto,
    RankRegularizer,
    Sigmoid,
    Step,
    TextFit,
)
from tests.test_spectral import erank_by_svd, loop

TARGETS = [0, 1, 0, 3, 4, 5, 1]  # five rows, two of which share a target, then two hard negatives
TAU = 0.3


@pytest.fixture
def step():
    q, k = normalize(torch.randn(5, 8).double()), normalize(torch.randn(6, 8).double())
    step = Step.from_vectors(q.requires_grad_(), k[TARGETS], TAU, torch.tensor(TARGETS))
    step.reliability, step.weights = torch.rand(2, 5).double()
    return step


def softmax_row(step, i):
    columns = [j for j in range(len(TARGETS)) if j == i or TARGETS[j] != TARGETS[i]]
    exps = {j: math.exp((step.queries[i] @ step.targets[j]).item() / TAU) for j in columns}
    return {j: value / sum(exps.values()) for j, value in exps.items()}


def test_infonce(step):
    rows = [-math.log(softmax_row(step, i)[i]) for i in range(5)]
    assert InfoNCE()(step).item() == pytest.approx(np.average(rows, weights=step.weights))


def test_symmetric_infonce_is_clips_loss():
    q, k = normalize(torch.randn(6, 8)), normalize(torch.randn(6, 8))
    logits, labels = q @ k.T / TAU, torch.arange(6)
    expected = (cross_entropy(logits, labels) + cross_entropy(logits.T, labels)) / 2
    torch.testing.assert_close(InfoNCE(symmetric=True)(Step.from_vectors(q, k, TAU)), expected)


def test_rcl(step):
    rows = [-sum(math.log(1 - p) for j, p in softmax_row(step, i).items() if j != i) for i in range(5)]
    assert RCL()(step).item() == pytest.approx(np.average(rows, weights=step.weights))


def test_ssc_averages_over_all_positives_in_both_directions(step):
    def term(scores, right):
        return np.mean([-math.log(math.exp(scores[j] / TAU) / np.exp(scores / TAU).sum()) for j in right])

    scores = step.scores.detach().numpy()
    same = [[j for j, target in enumerate(TARGETS) if target == TARGETS[i]] for i in range(5)]
    rows = [term(scores[i], same[i]) + term(scores[:, i], [j for j in same[i] if j < 5]) for i in range(5)]
    assert SSC()(step).item() == pytest.approx(np.average(rows, weights=step.weights) / 2)


def test_hardest_hinge(step):
    scores = step.scores.detach().numpy()
    hardest = [
        max(scores[i, j] for j, target in enumerate(TARGETS) if target != TARGETS[i]) for i in range(5)
    ]
    rows = np.maximum(0, 0.3 + np.array(hardest) - scores.diagonal())
    loss = HardestHinge(symmetric=False, margin=0.3)(step)
    assert loss.item() == pytest.approx(np.average(rows, weights=step.weights))


@pytest.mark.parametrize("negatives", ["proportional", "even"])
def test_kcl_and_that_its_labels_carry_no_gradient(step, negatives):
    rows, gradient = [], torch.zeros(5, 8).double()
    for i in range(5):
        p = softmax_row(step, i)
        potential = 1 + sum(x * math.log(x) for x in p.values()) / math.log(len(p))
        value = 1 - (1 - potential) ** (step.reliability[i].item() + 0.7)
        shares = {j: 1 / (len(p) - 1) if negatives == "even" else p[j] / (1 - p[i]) for j in p}
        y = {j: value if j == i else (1 - value) * shares[j] for j in p}
        rows.append(sum(y[j] * math.log(y[j] / p[j]) for j in p))
        gradient[i] = sum((p[j] - y[j]) * step.targets[j] for j in p) / TAU / 5
    loss = KCL(sigma=0.7, negatives=negatives)(step)
    assert loss.item() == pytest.approx(np.mean(rows))
    torch.testing.assert_close(torch.autograd.grad(loss, step.queries)[0], gradient)


def test_rank_regularizer_leaves_out_hard_negatives(step):
    z = torch.cat([step.queries, step.targets[:5]]).detach().numpy()
    assert RankRegularizer()(step).item() == pytest.approx(erank_by_svd(z) / 10)


def test_gscp_is_a_sigmoid_of_the_z_score(step):
    delta = loop(step.queries.detach(), step.targets[:5])
    expected = 1 / (1 + np.exp(2 * (delta - delta.mean()) / delta.std()))
    np.testing.assert_allclose(GSCP(gamma=2)(step), expected, atol=1e-5)


def test_iota_trusts_matching_pairs():
    q = normalize(torch.randn(16, 64))
    k = normalize(torch.cat([q[:12] + 0.05 * torch.randn(12, 64), torch.randn(4, 64)]))
    reliability = GSCP("iota")(Step.from_vectors(q, k))
    assert reliability[:12].min() > reliability[12:].max()


def step_with_scores(own, ids):
    size = len(own)
    scores = torch.diag(torch.tensor(own))
    return Step(torch.eye(size), torch.eye(size), scores, 0.1, torch.eye(size).bool(), torch.tensor(ids))


def test_memory_averages_each_samples_own_visits():
    weigher = Cosine(gamma=1, memory=0.5)
    weigher.build(Context(2, samples=[None] * 3))
    weigher(step_with_scores([0.9, 0.1], ids=[0, 1]))
    again = weigher(step_with_scores([0.8, 0.2], ids=[2, 0]))
    torch.testing.assert_close(again, torch.tensor([1, (0.5 * 1 - 1) / 1.5]).sigmoid())
    assert weigher.state_dict()["history"].any()


def test_text_fit_ignores_how_well_the_pair_matches_anyway():
    step = step_with_scores([0.9, 0.5], ids=[0, 1])
    step.extras = {"score_with_other_text": torch.tensor([0.9, 0.1])}
    torch.testing.assert_close(TextFit(gamma=2, offset=0.5)(step), torch.tensor([-1.0, 3.0]).sigmoid())


def test_tme_keeps_the_low_loss_component_after_its_warm_up():
    weigher = LossMixture(warmup_epochs=2)
    weigher.build(Context(40, samples=[None] * 40))
    own = torch.cat([0.8 + 0.02 * torch.randn(30), 0.02 * torch.randn(10)])
    step = step_with_scores(own.tolist(), list(range(40)))
    for epoch in range(2):
        weigher.start_epoch(epoch)
        assert weigher(step).all()
    weigher.start_epoch(2)
    assert weigher(step).tolist() == [True] * 30 + [False] * 10


@pytest.mark.parametrize(
    "loss",
    [
        InfoNCE(symmetric=True),
        RCL(symmetric=True),
        SSC(),
        HardestHinge(),
        KCL(),
        RankRegularizer(),
        Sigmoid(),
    ],
)
@pytest.mark.parametrize("case", ["one row", "one target", "all equal", "confidently wrong"])
def test_degenerate_batches_stay_finite(loss, case):
    q = {"one row": torch.ones(1, 4) / 2, "all equal": torch.ones(4, 4) / 2}.get(case, torch.eye(4))
    q = q.clone().requires_grad_()
    ids = torch.zeros(4) if case == "one target" else None
    step = Step.from_vectors(q, q.roll(1, 0), 0.001, ids)
    step.reliability = GSCP()(step).float()
    value = loss(step)
    assert value.isfinite()
    assert torch.autograd.grad(value, q)[0].isfinite().all()
    if case in ("one row", "all equal"):
        assert (step.reliability == 0.5).all()


@pytest.mark.parametrize("size", [16, 256])
def test_kcl_at_a_large_weight_collapses_only_with_even_negatives(size):
    def recall(negatives):
        torch.manual_seed(0)
        k = normalize(torch.randn(size, 16) + 4)  # so alike that every row starts unsure
        q = (k + 0.05 * torch.randn(size, 16)).requires_grad_()
        optimizer = torch.optim.Adam([q], 0.01)
        for _ in range(150):
            step = Step.from_vectors(normalize(q), k, 0.07)
            optimizer.zero_grad()
            (RCL()(step) + KCL(negatives=negatives)(step)).backward()
            optimizer.step()
        return step.probs.diagonal().mean().item() * size

    assert recall("proportional") > 1.2 * recall("even")


def test_sigmoid_is_siglips_loss(step):
    def term(i, j):
        sign = 1 if TARGETS[i] == TARGETS[j] else -1
        return math.log(1 + math.exp(-sign * (step.scores[i, j].item() / TAU - 2)))

    rows = [sum(term(i, j) for j in range(len(TARGETS))) for i in range(5)]
    assert Sigmoid(bias=-2)(step).item() == pytest.approx(np.average(rows, weights=step.weights))


def test_sigmoids_bias_starts_where_the_first_batch_wants_it():
    q, loss = normalize(torch.randn(8, 4) + 3), Sigmoid()
    loss(Step.from_vectors(q, q, 0.02)).backward()
    start = loss.bias.item()
    assert start < -40
    assert abs(loss.bias.grad) < 1e-3
    loss(Step.from_vectors(q, -q, 0.02))
    assert loss.bias.item() == start


def test_photo_to_photo_contrasts_a_picture_with_its_siblings_but_not_with_its_copies():
    k = normalize(torch.randn(4, 8))[[0, 1, 2, 3, 0]]  # 0, 3 and a copy of 0 are one group
    step = Step.from_vectors(normalize(torch.randn(3, 8)), k, TAU, torch.tensor([0, 1, 2, 0, 0]))
    step.extras = {"siblings": torch.zeros(3, 5, dtype=torch.bool)}
    step.extras["siblings"][0, 3] = True
    torch.testing.assert_close(PhotoToPhoto()(step), -(k[1:4] @ k[0] / TAU).log_softmax(dim=0)[2])


@pytest.mark.parametrize("name", ["log_probs", "probs", "spectrum", "reversed"])
def test_a_shared_quantity_keeps_its_gradient_whoever_reads_it_first(step, name):
    with torch.no_grad():
        value = getattr(step, name)
    value = value.effective_rank() if name == "spectrum" else value.log_probs if name == "reversed" else value
    assert value.requires_grad
