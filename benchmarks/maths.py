"""The spectral maths and the metrics, against their direct forms."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchmetrics import MetricCollection
from torchmetrics.retrieval import RetrievalHitRate

from benchmarks.measuring import DEVICE, Line, agree, limit, race, typical
from eigenlens.evaluation import RecallAtK, ranks
from eigenlens.losses import leave_one_out_erank
from eigenlens.losses.fanoise import adaptive_noise


def _unit(*shape: int) -> Tensor:
    return normalize(torch.randn(*shape, device=DEVICE), dim=-1)


def leave_one_out(data: Path, scratch: Path) -> Iterator[Line]:
    q, k = _unit(2, 256, 256)
    z = torch.cat([q, k])

    def erank(rows: Tensor) -> Tensor:
        values = torch.linalg.svdvals(rows @ rows.T)
        return torch.special.entr(values / values.sum()).sum().exp()

    def loop() -> Tensor:
        pair, rows = torch.arange(512, device=DEVICE) % 256, z.double()
        return erank(rows) - torch.stack([erank(rows[pair != at]) for at in range(256)])

    ours, theirs = typical(lambda: leave_one_out_erank(q, k)), typical(loop, 1, warm=False)
    same = agree("δ", ours.result, theirs.result, 1e-6)
    yield race(
        "Leave-one-out eRank, B = 256, D = 256",
        "a float64 SVD of P for each sample",
        ours,
        theirs,
        same,
    )
    gram = z.double().T @ z.double()
    eigh = typical(lambda: torch.linalg.eigh(gram))
    measured = f"{ours} against {eigh}: **{ours.seconds / eigh.seconds:.2f}×** the time"
    yield limit("Leave-one-out eRank against one float64 `eigh` of 256 × 256", measured)


def recall(data: Path, scratch: Path) -> Iterator[Line]:
    ks, scores = (1, 5, 10, 50), torch.rand(4181, 2297, device=DEVICE)
    answers = torch.randint(2297, (4181, 1), device=DEVICE)
    scores.scatter_(1, answers, 1 - torch.rand(4181, 1, device=DEVICE) / 40)
    relevant = torch.zeros_like(scores, dtype=torch.bool).scatter_(1, answers, True)
    queries = torch.arange(4181, device=DEVICE)[:, None].expand_as(scores)

    def by_ranks() -> Tensor:
        metric = RecallAtK(ks)
        metric.update(ranks(scores, answers))
        return metric.compute()

    def by_torchmetrics() -> list[float]:
        metrics = MetricCollection({f"{k:02}": RetrievalHitRate(top_k=k) for k in ks})
        metrics.update(scores, relevant, indexes=queries)
        return [100 * float(value) for value in metrics.compute().values()]

    ours, theirs = typical(by_ranks), typical(by_torchmetrics, 1, warm=False)
    same = agree("recalls", ours.result, theirs.result, 0.05)
    yield race(
        "Recall at four K, 4,181 × 2,297 scores",
        "torchmetrics' `RetrievalHitRate`",
        ours,
        theirs,
        same,
    )


def noise(data: Path, scratch: Path) -> Iterator[Line]:
    x = _unit(256, 1536)

    def by_svd() -> Tensor:
        torch.manual_seed(0)
        u, s, vt = torch.linalg.svd(x, full_matrices=False)
        return torch.randn(256, 256, device=DEVICE) @ u * (s.sqrt() / s.sqrt().mean()) @ vt

    def by_gram() -> Tensor:
        torch.manual_seed(0)
        return adaptive_noise(x, 0.5)

    ours, theirs = typical(by_gram), typical(by_svd)
    same = agree("the noise", ours.result, theirs.result, 1e-3)
    yield race("FANoise's noise, 256 × 1536", "the float32 SVD form", ours, theirs, same)
