"""Where the right answer lands. A tie or a NaN never counts in the model's favour."""

import torch
from torch import Tensor


def ranks(scores: Tensor, answers: Tensor) -> Tensor:
    """The rank of each query's best answer, from 1; infinite where it cannot be retrieved.

    Args:
        scores: (Q, G). Minus infinity marks what a query may not retrieve.
        answers: (Q, A) distinct gallery positions per row, padded with -1.
    """
    right = scores.gather(1, answers.clamp(min=0))
    best = right.masked_fill((answers < 0) | right.isnan(), -torch.inf).amax(dim=1, keepdim=True)
    # Counting what is strictly behind puts every tie and NaN ahead.
    not_behind = scores.shape[1] - (scores < best).sum(dim=1, dtype=torch.int32)
    right_not_behind = (~(right < best) & (answers >= 0)).sum(dim=1)
    return (not_behind - right_not_behind + 1.0).where(best[:, 0] > -torch.inf, torch.inf)


def tied_copies(scores: Tensor, answers: Tensor, contents: Tensor | None) -> Tensor:
    """How many retrievable copies of each query's best answer are not answers themselves.

    Args:
        scores: As for :func:`ranks`.
        answers: Likewise.
        contents: (G,) a number for each gallery position, equal for copies; None if there are none.
    """
    if contents is None:
        return scores.new_zeros(len(scores))
    places = answers.clamp(min=0)
    best = scores.gather(1, places).masked_fill(answers < 0, -torch.inf).argmax(dim=1, keepdim=True)
    same = (contents == contents[places.gather(1, best)]) & (scores > -torch.inf)
    return (same.sum(dim=1) - (same.gather(1, places) & (answers >= 0)).sum(dim=1)).to(scores.dtype)


def answer_ranks(scores: Tensor, answers: Tensor) -> Tensor:
    """(Q, A) the rank of every answer, by the rules of :func:`ranks`. Answers that tie follow each other."""
    if answers.shape[1] == 1:
        return ranks(scores, answers)[:, None]
    scores = scores.contiguous()
    own = scores.gather(1, answers.clamp(min=0))
    right, order = own.masked_fill((answers < 0) | own.isnan(), -torch.inf).sort(dim=1)
    # Each item is ahead of that many answers, counted from the worst. A NaN is ahead of all.
    beaten = torch.searchsorted(right, scores, right=True)
    counts = torch.zeros(len(scores), answers.shape[1] + 1, dtype=torch.long, device=scores.device)
    counts.scatter_add_(1, beaten, counts.new_ones(1, 1).expand_as(beaten))
    counts.scatter_add_(1, beaten.gather(1, answers.clamp(min=0)), -(answers >= 0).long())
    found = (counts[:, 1:] + 1).flip(1).cumsum(dim=1).flip(1).float().where(right > -torch.inf, torch.inf)
    return torch.empty_like(found).scatter_(1, order, found)
