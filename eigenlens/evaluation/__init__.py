"""The evaluator: a function of a retriever and a split that keeps each query's rank."""

from eigenlens.evaluation.evaluator import embed_split, evaluate_split
from eigenlens.evaluation.ranking import Ranking
from eigenlens.evaluation.ranks import ranks
from eigenlens.evaluation.recall import RecallAtK
from eigenlens.evaluation.results import Ranks, Result

__all__ = ["Ranking", "Ranks", "RecallAtK", "Result", "embed_split", "evaluate_split", "ranks"]
