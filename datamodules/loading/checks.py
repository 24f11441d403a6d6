"""Checks on parsed records: pictures that cannot be read, missing negatives, and changed content."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from eigenlens.core.errors import InputError, first_few, require
from eigenlens.core.files import digest
from eigenlens.core.pictures import Picture, file_identity
from eigenlens.core.records import Item, Split, Task
from eigenlens.core.samples import Samples


def refuse_unreadable(
    faults: Mapping[str, str], total: int, train: Samples | None, splits: Sequence[Split]
) -> None:
    places = {address: at for at, address in enumerate(train.addresses())} if train else {}
    where = {file: split.name for split in splits for item in split.items() for file in item.files()}
    listed = [f"{address!r}" if "\0" in address else address for address in faults]
    for at, (address, cause) in enumerate(list(faults.items())[:5]):
        if train and address in places:
            where[address] = f"train row {train.row[train.uses(np.array([places[address]]))][0]}"
        listed[at] += f" ({where[address]}): {cause}"
    raise InputError(
        f"{len(faults):,} of {total:,} listed images cannot be read:\n{first_few(listed)}\n"
        "Restore them, or pass --data.skip_unreadable true: their training rows are then left out, "
        "and the queries that need them count as misses."
    )


def require_negatives(samples: Samples, batch_size: int) -> None:
    """Every loss learns by contrast, so without a wrong target it would be 0 and train nothing."""
    if len(samples.negatives.flatten()):
        return
    if len(samples) == 1 or batch_size == 1:
        cause = "there is only one training row" if len(samples) == 1 else "batch_size is 1"
    elif samples.group[0] and (samples.group == samples.group[0]).all():
        cause = "all training rows are of one group"
    else:
        same = [side for side in ("query", "target") if not samples.contents(side).any()]
        if not same:
            return
        cause = f"all training rows have the same {same[0]}"
    raise InputError(
        f"There are no negatives to learn from: {cause}. A batch needs at least two rows that differ."
    )


def readable(split: Split, sound: Mapping[str, Picture]) -> Split:
    """The split with its pictures identified, and the others gone. No question leaves the count."""

    def is_readable(item: Item) -> bool:
        return all(file in sound for file in item.files())

    def pruned(task: Task) -> Task:
        questions = [
            question._replace(query=question.query.with_pictures(sound))
            for question in task.questions
            if is_readable(question.query)
        ]
        gallery = [item.with_pictures(sound) for item in task.gallery if is_readable(item)]
        return replace(task, questions=questions, gallery=gallery, lost=len(task.questions) - len(questions))

    tasks = [pruned(task) for task in split.tasks]
    require(
        all(task.questions and task.gallery for task in tasks),
        f"Too few images of the {split.name} split can be read to evaluate it.",
    )
    return replace(split, tasks=tasks)


def split_digest(split: Split) -> str:
    """A hash of what is asked and offered, by content."""
    arrays = {
        path: file_identity(path) for path in {item.regions.file for item in split.items() if item.regions}
    }

    def content(item: Item) -> Item:
        regions = item.regions and item.regions._replace(file=arrays[item.regions.file])
        return item.by_content()._replace(regions=regions)

    tasks = []
    for task in split.tasks:
        places: dict[Item | None, int] = {item: at for at, item in enumerate(task.gallery)}
        asked = [
            (
                content(query),
                [places.get(x) for x in (excluded, *answers)],
                digest([*map(places.get, offered or ())]),
            )
            for query, answers, excluded, offered, *_ in task.questions
        ]
        tasks.append(digest(task.prefix, task.lost, [*map(content, task.gallery)], asked))
    return digest(tasks)
