"""mAP, MRR and nDCG against trec_eval, and intervals against a known truth."""

import numpy as np
import pytest
import pytrec_eval
import torch

from eigenlens.core.embeddings import Embeddings
from eigenlens.core.records import Item, Question, Split, Task
from eigenlens.evaluation import Ranks, Result, intervals, ranking
from eigenlens.evaluation.ranks import answer_ranks, ranks


def ranked(scores, answers):
    gallery = [Item(f"d{at}") for at in range(scores.shape[1])]
    questions = [
        Question(Item(text=f"q{at}"), tuple(Item(f"d{x}") for x in own)) for at, own in enumerate(answers)
    ]
    sides = {
        "query": ranking.Embedded(Embeddings(scores), {x.query: at for at, x in enumerate(questions)}),
        "target": ranking.Embedded(
            Embeddings(torch.eye(len(gallery))), {x: at for at, x in enumerate(gallery)}
        ),
    }
    split = Split("test", [Task(questions, gallery, (1, 5))])
    return ranking.Ranking(split, sides, lambda asked, *_: asked.vectors.clone())


@pytest.mark.parametrize("most", [1, 4, 25])
def test_map_mrr_and_ndcg_are_trec_evals(most):
    rng, scores = np.random.default_rng(most), torch.randn(70, 40)
    answers = [rng.choice(43, rng.integers(1, most + 1), replace=False) for _ in scores]  # three are absent
    truth = {f"q{at}": {f"d{x}": 1 for x in own} for at, own in enumerate(answers)}
    run = {
        f"q{at}": {f"d{x}": score for x, score in enumerate(row)} for at, row in enumerate(scores.tolist())
    }
    names = {"map": "map", "mrr": "recip_rank", "ndcg@10": "ndcg_cut_10", "recall@5": "success_5"}
    theirs = pytrec_eval.RelevanceEvaluator(truth, {"map", "recip_rank", "ndcg_cut", "success"}).evaluate(run)
    scored = ranked(scores, answers)
    for name, key in names.items():
        assert scored.result().summary[name] == pytest.approx(
            100 * np.mean([x[key] for x in theirs.values()])
        )
    for found, own, order in zip(
        scored.answers(scored.split.tasks[0]), answers, (-scores).argsort().tolist(), strict=True
    ):
        assert found == {Item(f"d{x}"): order.index(x) + 1 if x < 40 else None for x in own}


@pytest.mark.parametrize("seed", range(5))
def test_no_tie_or_nan_helps_any_answer(seed):
    rng = np.random.default_rng(seed)
    scores = torch.tensor(rng.choice([0, 1, 2, np.nan, -np.inf], (50, 9)), dtype=torch.float32)
    answers = torch.tensor(
        [[*rng.choice(9, count, replace=False), *[-1] * (4 - count)] for count in rng.integers(1, 5, 50)]
    )
    found = answer_ranks(scores, answers).sort().values
    assert torch.equal(found[:, 0], ranks(scores, answers))
    for row, own, got in zip(scores.tolist(), answers.tolist(), found.tolist(), strict=True):
        order = sorted(
            range(9),
            key=lambda x, row=row, own=own: (-np.nan_to_num(row[x], nan=-9 if x in own else 9), x in own),
        )
        order = [x for x in order if not (x in own and not np.isfinite(row[x]))]
        assert [x for x in got if x < np.inf] == [at + 1 for at, x in enumerate(order) if x in own]


def result(hits, groups=True, columns=None):
    """Each row of ``hits`` is a group of questions, and each has an answer of its own."""
    questions = [Question(Item(text=str(at)), (Item(str(at)),), row=at) for at in range(hits.size)]
    named = {at: f"g{at // hits.shape[1]}" for at in range(hits.size) if groups}
    split = Split("test", [Task(questions, [], (1,))], groups=named, columns=columns or {})
    rank = torch.tensor(2.0 - hits.ravel())
    return Result(split, {"": Ranks(rank, 0 * rank, 1 / rank, 1 / rank, 1 / rank)})


def simulated(rng, gain):
    """80 groups of 5. A group's questions share their chance before training, and what it adds."""
    chance, change = rng.uniform(0.35, 0.55, (80, 1)), gain + rng.choice([-0.35, 0.35], (80, 1))
    return rng.random((80, 5)) < chance, rng.random((80, 5)) < chance + change


def test_intervals_cover_the_truth_95_times_in_100_but_not_if_groups_are_ignored(monkeypatch):
    monkeypatch.setattr(intervals, "REPLICATES", 200)
    rng, covered = np.random.default_rng(0), {True: [], False: []}
    for hits in (simulated(rng, 0.1) for _ in range(250)):
        for groups, found in covered.items():
            samples = (intervals.replicates(result(x, groups)) for x in hits)
            low, high = intervals.paired_intervals(*samples)["test/recall@1"]
            found.append(low <= 10 <= high)
    assert 0.92 <= np.mean(covered[True]) <= 0.98
    assert np.mean(covered[False]) < 0.88


def test_chance_is_rarely_taken_for_a_gain_and_a_gain_is_found():
    rng = np.random.default_rng(0)
    passed = {
        gain: np.mean([intervals.is_better(*map(result, simulated(rng, gain)[::-1])) for _ in range(200)])
        for gain in (0, 0.2)
    }
    assert passed[0] <= 0.05
    assert passed[0.2] >= 0.9


def test_a_few_groups_prove_nothing():
    worst, best = result(np.zeros((9, 50))), result(np.ones((9, 50)))
    assert not intervals.is_better(best, worst)
    assert intervals.paired_intervals(intervals.replicates(worst), intervals.replicates(best)) == {}


def test_figures_by_a_column_are_those_of_its_rows():
    hits = np.array([[1, 1, 0, 1, 0]])
    found = intervals.by_value(result(hits, columns={"brand": dict(enumerate("abbba"))}), "brand")
    assert found[["queries", "recall@1"]].to_dict("index") == {
        "b": {"queries": 3, "recall@1": pytest.approx(200 / 3)},
        "a": {"queries": 2, "recall@1": 50},
    }
