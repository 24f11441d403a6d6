"""The pair graph, and how the module uses it."""

import pytest
import torch
from torch.nn.functional import layer_norm, leaky_relu, normalize

from eigenlens.backbones import OpenClip
from eigenlens.core.embeddings import Embeddings, Tokens
from eigenlens.evaluation import ranks
from eigenlens.lightning_modules import SAGAT
from eigenlens.losses import Judge
from eigenlens.models import GraphReranker, PairGraph
from eigenlens.models import pair_graph as graph_module
from eigenlens.workflows import Job
from tests.running import results


@pytest.fixture
def model(tiny_clip):
    def build(shortlist=None, **options):
        graph = PairGraph(width=8, heads=2, **options)
        module = GraphReranker(
            OpenClip(tiny_clip, tokens=True), graph, shortlist=shortlist, negatives=2, hidden=0
        )
        for parameter in graph.parameters():
            torch.nn.init.normal_(parameter, std=0.4)
        return module.eval()

    return build


def features(count):
    """Random texts of 1 to 6 words, with rubbish in the padding, and images of 5 regions."""
    return Tokens.of(torch.randn(count, 7, 32), torch.randint(2, 8, (count,))), Tokens.of(
        torch.randn(count, 6, 32)
    )


def one_pair(graph, words, regions):
    """The graph term written out node by node and head by head."""
    h = [normalize(graph.projections[side](layer_norm(x, [32]))) for side, x in enumerate((words, regions))]

    def neighbours(own, other, i):
        cosines = (h[other] @ h[own][i]).tolist()
        others = sorted((j for j in range(len(cosines)) if (own, i) != (other, j)), key=lambda j: -cosines[j])
        kept = [j for j in others[: graph.top_k] if graph.threshold is None or cosines[j] > graph.threshold]
        return kept + [i] * (own == other)

    edges = {(a, b): [neighbours(a, b, i) for i in range(len(h[a]))] for a in (0, 1) for b in (0, 1)}

    def attend(attention, own, other, values):
        received = torch.zeros(len(h[own]), 2, 4)
        for i, senders in enumerate(edges[own, other]):
            logits = leaky_relu(attention.receiver(h[own][i]) + attention.sender(h[other][senders]), 0.2)
            for head in range(2):
                received[i, head] = logits[:, head].softmax(dim=0) @ values.view(-1, 2, 4)[senders, head]
        return received.flatten(1)

    for layer in graph.updates:
        h = [
            normalize(
                h[a]
                + attend(layer[a].within, a, a, layer[a].to_own(h[a]))
                + attend(layer[a].across, a, b, layer[b].to_other(h[b]))
            )
            for a, b in ((0, 1), (1, 0))
        ]
    total = 0
    for a, b in ((0, 1), (1, 0)):
        importance = (graph.importance[a](h[a])[:, 0] * 8**0.5).softmax(dim=0)
        total += 10 * graph.gates[a] * importance @ (h[a] * attend(graph.last[a], a, b, h[b])).sum(dim=1)
    return total


@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize(("top_k", "threshold"), [(None, None), (2, None), (None, 0.2), (2, 0.2), (50, 0.99)])
@torch.no_grad()
def test_each_score_is_that_of_the_pair_alone(model, monkeypatch, layers, top_k, threshold):
    monkeypatch.setattr(graph_module, "CHUNK", 7)
    module, (texts, images) = model(layers=layers, top_k=top_k, threshold=threshold), features(5)
    terms = [
        [one_pair(module.graph, words[1:length], regions[1:]) for regions in images.values]
        for words, length in zip(texts.values, texts.lengths, strict=True)
    ]
    expected = texts.pooled @ images.pooled.T + torch.tensor(terms)
    q, k = module.embed_queries({"text": texts}), module.embed_targets({"image": images})
    torch.testing.assert_close(module.score(q, k), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(module.own_scores(q, k), expected.diagonal(), atol=1e-4, rtol=0)


@torch.no_grad()
def test_a_random_graph_is_at_chance(model):
    module, (texts, images) = model(), features(200)
    everything = torch.ones(200, 200, dtype=torch.bool)
    terms = module.graph_terms(
        module.embed_queries({"text": texts}), module.embed_targets({"image": images}), everything
    )
    assert terms.std() > 0.1
    for scores in (terms, terms.T):
        assert ranks(scores, torch.arange(200)[:, None]).mean() == pytest.approx(100.5, abs=13)  # 3 s.e.


def test_training_gains_nothing_from_which_pairs_have_a_graph(model, monkeypatch):
    module, (texts, images) = model(), features(12)
    monkeypatch.setattr(module.graph, "score_pairs", lambda _w, _r, texts, _i: torch.full((len(texts),), 5.0))
    scores = module.train_scores(
        module.embed_queries({"text": texts}), module.embed_targets({"image": images}), torch.eye(12).bool()
    )
    torch.testing.assert_close(scores, texts.pooled @ images.pooled.T + 5)


@pytest.mark.parametrize("reverse", [False, True])
@torch.no_grad()
def test_the_shortlist_is_reordered_and_stays_ahead_of_the_rest(model, reverse):
    module, (texts, images) = model(shortlist=4), features(9)
    q, k = module.embed_queries({"text": texts}), module.embed_targets({"image": images})
    cosines, full = (
        scores.T if reverse else scores for scores in (q.vectors @ k.vectors.T, module.score(q, k))
    )
    asked, gallery = (k, q) if reverse else (q, k)
    tiles = [module.rank_scores(asked[start : start + 2], gallery, reverse) for start in range(0, 9, 2)]
    for row, order in enumerate(torch.cat(tiles).argsort(descending=True).tolist()):
        by_cosine = cosines[row].argsort(descending=True).tolist()
        assert order == sorted(by_cosine[:4], key=lambda at, row=row: -full[row, at]) + by_cosine[4:]


def test_texts_of_different_batches_are_joined_without_phantom_words():
    short, long = (Embeddings(torch.ones(1, 2), {"mask": torch.ones(1, n, dtype=torch.bool)}) for n in (1, 3))
    assert Embeddings.cat([short, long]).extras["mask"].tolist() == [[True, False, False], [True] * 3]


def test_an_untrained_graph_leaves_the_backbones_ranking(run):
    plain, graph = (
        results(run.experiment(name, command="test")) for name in ("flickr8k_clip", "flickr8k_sagat")
    )
    assert plain["metrics"] == graph["metrics"]
    assert (graph["protocol"]["shortlist"], graph["protocol"]["checkpoint"]) == (32, "untrained")


def test_results_do_not_depend_on_tiles_and_the_edges_are_drawn(run, monkeypatch):
    folder = run.experiment("flickr8k_sagat", "--model.shortlist", 11, figures=True)
    assert (folder / "figures/edges.png").exists()
    monkeypatch.setattr("eigenlens.evaluation.ranking.TILE", 100)
    monkeypatch.setattr("eigenlens.evaluation.ranking.LEAST_ROWS", 1)
    monkeypatch.setattr(graph_module, "CHUNK", 5)
    flags = ["--trainer.precision", "32-true", "--trainer.default_root_dir", "tiled", "--data.batch_size", 7]
    run("test", "--ckpt_path", folder / "checkpoints/last.ckpt", *flags)
    assert results("tiled")["metrics"].items() < results(folder)["metrics"].items()


def test_the_judge_weighs_the_rows_by_default(run, tiny_clip):
    job = Job.from_arguments(run.arguments("flickr8k_sagat"))
    job.build()
    for module in (job.module, SAGAT(OpenClip(tiny_clip, tokens=True), PairGraph())):
        assert [type(weigher) for weigher in module.objective.weighers.values()] == [Judge]
