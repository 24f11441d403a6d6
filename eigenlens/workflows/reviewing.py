"""The loop around an audit of the user's tables: what to review, and the cleaned copy."""

import shlex
from pathlib import Path
from typing import Any

import pandas as pd

from eigenlens.auditing import queue
from eigenlens.auditing.examining import Examination
from eigenlens.core.outputs import is_ours, replacing
from eigenlens.datamodules.tables.base import TableData
from eigenlens.datamodules.tables.listing import Listing
from eigenlens.sheets.review import Review

REVIEW, CLEANED = "review.csv", "cleaned"


class Reviewing:
    """The tables are audited as they stand. The review, which is the data's if it has one, only cleans.

    Args:
        data: Not set up.
        train_only: See ``Listing``.
    """

    def __init__(self, data: TableData, train_only: bool) -> None:
        self.review, data.review, data.val_share = data.review, None, 0
        self.listing, self._is_given = Listing(data, train_only), bool(self.review)

    def listed(self, folder: Path) -> pd.DataFrame:
        """Each sample's ``split``, ``row``, ``key`` and ``decision``."""
        if not self.review and (folder / REVIEW).exists():
            self.review = Review(folder / REVIEW)
        decided, frame = self.review.decisions if self.review else {}, self.listing.frame()
        return frame.assign(
            decision=[decided[key][0].decision if key in decided else "" for key in frame.key]
        )

    def offer(self, found: Examination, table: pd.DataFrame, summary: list[str], folder: Path) -> None:
        """Write the rows to decide on. A review that someone has begun is left alone."""
        lines, given = (
            queue.queued(found, table),
            self.review.path if self.review and self._is_given else None,
        )
        others = table.drop(lines.index)
        about = {
            "summary": summary,
            "review": str(given or REVIEW),
            "wrong_elsewhere": float(others.probability[others.decision == ""].sum()),
        }
        queue.write_queue(found, lines, self.listing.data.root, folder, **about)
        if not given and (not (path := folder / REVIEW).exists() or is_ours(path)):
            with replacing([path]):
                queue.write_blank_review(found, lines, path)

    def clean(
        self, table: pd.DataFrame, drop_above: float | None, folder: Path, overwrite: bool
    ) -> tuple[Any, list[str]]:
        """The cleaned table if anything is decided, and what to tell the user.

        Only a person drops held-out rows, since dropping those that a model finds hard would flatter it.
        """
        listing, review, data, said = self.listing, self.review, self.listing.data, []
        if drop_above is None and not (review and review.decisions):
            serve = shlex.join(["eigenlens", "serve", str(folder)])
            return None, [
                f"To clean it, fill in {review.path if review else folder / REVIEW} or run: {serve}"
            ]
        rows, keys = listing.rows, listing.keys
        if drop_above is not None:
            gone = set(
                table.key[
                    (table.probability > drop_above) & (table.split == "train") & (table.decision == "")
                ]
            )
            rows, keys = (
                [row for row, key in zip(rows, keys, strict=True) if key not in gone],
                [key for key in keys if key not in gone],
            )
            said.append(
                f"Dropped {len(gone):,} undecided training rows with a probability above {drop_above:g}."
            )
        if review and review.decisions:
            rows = list(review.apply(rows, keys, data.picture_folder, data.wanted.roles))
            said.append(review.summary())
        cleaned = listing.cleaned(rows, folder / CLEANED, overwrite)
        if isinstance(cleaned, Path):
            flags = [x for role, name in data.wanted.named.items() for x in (f"--data.columns.{role}", name)]
            command = ["eigenlens", "fit", str(cleaned), "--data.images", str(data.picture_folder), *flags]
            said.append(f"Wrote a cleaned copy. To train on it: {shlex.join(command)}")
        return cleaned, said
