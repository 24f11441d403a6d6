"""An audit's doubtful rows, with what has been decided about them so far."""

from pathlib import Path
from typing import Any

from eigenlens.core.errors import InputError, require
from eigenlens.core.files import read_json, require_format
from eigenlens.sheets.review import DECISIONS, Decision, Review

FORMAT = 1
FILE = "audit.json"


class ReviewQueue:
    """The decisions are only ever on disk, so any number of readers agree on them.

    Attributes:
        rows: Each has its ``key``, ``split``, ``row``, ``probability``, ``field`` and ``findings``; and its
            ``parts`` by name and its ``suggestions``, each with a ``value`` and a ``picture``, if any.
        review: The review file.
    """

    def __init__(self, folder: Path) -> None:
        require_format(content := read_json(folder / FILE), FORMAT, folder / FILE, "audit")
        try:
            self.rows: list[dict[str, Any]] = content["rows"]
            self.summary, self._elsewhere = content["summary"], content["wrong_elsewhere"]
            self.folder, self.review = folder, folder / content["review"]
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder / FILE} is damaged ({error!r}). Audit the table again.") from error
        if self.review.resolve().parent != folder.resolve() or self.review.exists():
            Review(self.review)  # nothing outside the folder is written unless it is a review
        require(self.review.suffix == ".csv", f"Decisions are written as CSV. Save {self.review} as that.")

    def decisions(self) -> list[Decision | None]:
        """One for each row."""
        made = Review(self.review).decisions if self.review.exists() else {}
        return [made[row["key"]][0] if row["key"] in made else None for row in self.rows]

    def remaining(self, decisions: list[Decision | None]) -> float:
        """How many wrong rows the whole table probably still has."""
        undecided = (row for row, made in zip(self.rows, decisions, strict=True) if not made)
        return self._elsewhere + sum(row["probability"] for row in undecided)

    def decide(self, at: int, decision: Decision) -> None:
        """An empty decision takes the earlier one back."""
        require(decision.decision in ("", *DECISIONS), "A decision is keep, drop or fix.")
        if decision.decision == "fix":
            require(decision.field in self.rows[at]["parts"], f"This row has no {decision.field}.")
            require(decision.replacement.strip(), "The new text is empty. Write one, or drop the row.")
        Review.record(self.review, self.rows[at]["key"], decision)
