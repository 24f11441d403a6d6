"""Tuning each method of a table on val, with the same budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from eigenlens.core.errors import require


@dataclass
class Search:
    """A space maps a flag's name to a list of choices, or to ``{low, high}`` and optionally ``log: true``."""

    metric: str
    """The key in ``results.json`` to maximise."""
    trials: int = 20
    space: dict[str, Any] = field(default_factory=dict)
    """For every row."""
    rows: dict[str, Any] = field(default_factory=dict)
    """Further spaces, each for the row that it is named after."""
    column: str | None = None
    """Tune each row in this column only, and use its settings in all."""

    def __post_init__(self) -> None:
        require(self.metric.startswith("val/"), f"search.metric must be one of val's, not {self.metric}.")
        require(self.trials >= 2, "search.trials must be 2 or more.")
        for space in (self.space, *self.rows.values()):
            require(isinstance(space, dict), "Each of search.rows must map flags to their ranges.")
            for name, values in space.items():
                require(_is_range(values), f"search: {name} needs a list of choices, or `low` below `high`.")

    def space_of(self, row: str) -> dict[str, Any]:
        return self.space | self.rows.get(row, {})


def _is_range(values: Any) -> bool:
    if not isinstance(values, dict):
        return isinstance(values, list) and bool(values)
    ends = [values.get("low"), values.get("high")]
    known = set(values) <= {"low", "high", "log"} and all(isinstance(end, int | float) for end in ends)
    return known and values["low"] < values["high"] and (values["low"] > 0 or not values.get("log"))


def tune(
    space: dict[str, Any], trials: int, score: Callable[[dict[str, Any]], float]
) -> list[tuple[dict, float]]:
    """The settings that were tried, with their scores. The first is the method as it stands.

    The sampler is seeded, so a search that is run again finds its runs finished. A score of NaN is a failure.
    """
    import optuna

    def suggest(trial: optuna.Trial, name: str, values: Any) -> Any:
        if isinstance(values, list):
            return values[trial.suggest_categorical(name, range(len(values)))]
        if isinstance(values["low"], int) and isinstance(values["high"], int):
            return trial.suggest_int(name, **values)
        return float(f"{trial.suggest_float(name, **values):.3g}")

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=max(2, trials // 3))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    tried: list[tuple[dict, float]] = [({}, score({}))]
    for _ in range(trials - 1):
        trial = study.ask()
        settings = {name: suggest(trial, name, values) for name, values in space.items()}
        tried.append((settings, found := score(settings)))
        study.tell(trial, 0.0 if math.isnan(found) else found)
    return tried
