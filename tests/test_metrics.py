from itertools import permutations

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.records import Item, Question, Split, Task
from eigenlens.evaluation import RecallAtK, ranking, ranks
from eigenlens.evaluation.detection import auc
from tests.running import recalls


def by_dot_product(split, queries, targets):
    """The vectors are those of the split's distinct items, in order."""
    sides = {
        side: ranking.Embedded(
            Embeddings(vectors), {item: at for at, item in enumerate(split.distinct[side])}
        )
        for side, vectors in (("query", queries), ("target", targets))
    }
    return ranking.Ranking(split, sides, lambda a, b, _: a.vectors @ b.vectors.T)


@pytest.mark.parametrize("seed", range(5))
def test_ranks_match_a_sort_that_puts_answers_last_among_equals(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(-5, 5, (20, 12)).astype(np.float32)
    answers = [rng.choice(12, rng.integers(1, 4), replace=False).tolist() for _ in scores]
    expected = []
    for row, right in zip(scores, answers, strict=True):
        order = sorted(range(12), key=lambda at, row=row, right=right: (-row[at], at in right))
        expected.append(1 + min(order.index(column) for column in right))
    padded = torch.tensor([row + [-1] * (3 - len(row)) for row in answers])
    for shift in (0, -100):
        assert ranks(torch.tensor(scores) + shift, padded).tolist() == expected


def test_ties_and_nans_never_help():
    scores = torch.tensor([[1, 1, 1], [torch.nan] * 3, [1, torch.nan, 0], [1, 0, 0]])
    assert ranks(scores, torch.tensor([[0], [0], [0], [-1]])).tolist() == [3, torch.inf, 2, torch.inf]


def test_recall_is_a_percentage_over_all_updates():
    metric = RecallAtK((1, 5, 1000))
    metric.update(torch.tensor([1, 5, 6.0]))
    metric.update(torch.tensor([torch.inf]))
    assert metric.compute().tolist() == [25, 50, 75]


@pytest.mark.parametrize("tile", [1, 70, 10**6])
def test_evaluation_matches_a_plain_loop_at_any_tile_size(tile, monkeypatch):
    monkeypatch.setattr(ranking, "TILE", tile)
    monkeypatch.setattr(ranking, "LEAST_ROWS", 1)
    rng = np.random.default_rng(0)
    gallery = [Item(f"{number}.png") for number in range(20)]
    questions = []
    for number in range(31):
        members = [gallery[at] for at in rng.choice(20, 6, replace=False)]
        questions.append(Question(Item(text=str(number % 29)), (members[0],), members[1], tuple(members)))
    whole = [question._replace(candidates=None) for question in questions]
    split = Split(
        "val", [Task(whole, gallery, (1, 5), lost=2), Task(questions, gallery[::-1], (1, 2), "subset_")]
    )
    q, k = torch.randn(29, 4), torch.randn(20, 4)
    scored = by_dot_product(split, q, k)

    expected = {}
    for task in split.tasks:
        orders = []
        for question in task.questions:
            allowed = [item for item in question.candidates or gallery if item != question.excluded]
            row = k @ q[int(question.query.text)]
            orders.append(sorted(allowed, key=lambda item, row=row: -row[gallery.index(item)]))
        assert [[item for item, _ in found] for found in scored.top(task, 50)] == orders
        for cut in task.ks:
            hits = sum(
                asked.answers[0] in order[:cut] for asked, order in zip(task.questions, orders, strict=True)
            )
            expected[f"{task.prefix}recall@{cut}"] = 100 * hits / (31 + task.lost)
    assert recalls(scored.result().summary) == pytest.approx(expected)


def test_auc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    suspicion, noisy = rng.integers(6, size=200), rng.random(200) < 0.3
    assert auc(suspicion + noisy, noisy) == pytest.approx(roc_auc_score(noisy, suspicion + noisy))


@pytest.mark.parametrize("seed", range(5))
def test_copies_share_their_places_as_a_random_order_among_them_would(seed):
    rng = np.random.default_rng(seed)
    contents, gallery = rng.integers(4, size=7), [Item(f"{number}.png") for number in range(7)]
    questions = [Question(Item(text=str(at)), (gallery[at],), gallery[at - 1]) for at in range(7)]
    q, k = torch.randn(7, 3), torch.randn(4, 3)
    sides = {
        "query": ranking.Embedded(
            Embeddings(q), {question.query: at for at, question in enumerate(questions)}
        ),
        "target": ranking.Embedded(Embeddings(k), dict(zip(gallery, contents.tolist(), strict=True))),
    }
    split = Split("test", [Task(questions, gallery, (1, 2, 4))])
    found = ranking.Ranking(split, sides, lambda a, b, _: a.vectors @ b.vectors.T).result().summary
    places = []
    for at, scores in enumerate((q @ k.T)[:, contents].tolist()):
        orders = permutations(x for x in range(7) if x != (at - 1) % 7)
        places += [sorted(order, key=lambda x, scores=scores: -scores[x]).index(at) for order in orders]
    rank = np.array(places) + 1
    expected = {f"recall@{k}": rank <= k for k in (1, 2, 4)}
    expected |= {"map": 1 / rank, "mrr": 1 / rank, "ndcg@10": 1 / np.log2(rank + 1)}
    assert found == pytest.approx({name: 100 * values.mean() for name, values in expected.items()})
