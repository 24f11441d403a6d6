"""Checks on parsed records: pictures that cannot be read, and whether the content has changed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from eigenlens.core.errors import InputError, first_few, require
from eigenlens.core.files import digest
from eigenlens.core.records import Item, Split, Task


def refuse_unreadable(faults: Mapping[str, str], total: int, where: Mapping[str, str]) -> None:
    if faults:
        listed = [f"{path} ({where[path]}): {fault}" for path, fault in faults.items()]
        raise InputError(
            f"{len(faults):,} of {total:,} listed images cannot be read:\n{first_few(listed)}\n"
            "Restore them, or pass --data.skip_unreadable true: their training rows are then left out, "
            "and the queries that need them count as misses."
        )


def is_readable(item: Item, unreadable: Collection[str]) -> bool:
    return not any(file in unreadable for file in item.files())


def without_unreadable(split: Split, unreadable: Collection[str]) -> Split:
    """The split with those pictures gone from the gallery. No question leaves the count."""

    def pruned(task: Task) -> Task:
        questions = [question for question in task.questions if is_readable(question.query, unreadable)]
        gallery = [item for item in task.gallery if is_readable(item, unreadable)]
        require(
            questions and gallery, f"Too few images of the {split.name} split can be read to evaluate it."
        )
        return replace(task, questions=questions, gallery=gallery, lost=len(task.questions) - len(questions))

    return replace(split, tasks=[pruned(task) for task in split.tasks])


def content_digest(rows: Iterable[Sequence[Item]], root: Path) -> str:
    """A hash of some rows of items and of their files' sizes, whichever folder ``root`` is."""
    rows = list(rows)
    files = dict.fromkeys(file for row in rows for item in row for file in item.files())
    text = repr([[part for item in row for part in item if part is not None] for row in rows])
    for folder in (root, root.parent):  # a table may name pictures beside its own folder
        text = text.replace(repr(str(folder))[:-1], "")
    return digest(text, [Path(file).stat().st_size for file in files])


def split_digest(split: Split, root: Path) -> str:
    rows: list[Sequence[Item]] = []
    for task in split.tasks:
        offered = set(task.gallery)  # an answer may be unreadable
        rows += [task.gallery, *([q.query, *filter(offered.__contains__, q.answers)] for q in task.questions)]
    return content_digest(rows, root)
