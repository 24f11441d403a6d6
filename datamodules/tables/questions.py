"""From the rows of a table to what is asked of them."""

from collections.abc import Sequence

from eigenlens.core.records import Item, Question, Sample, Task


def right_answers(samples: Sequence[Sample], by_group: bool) -> dict[Item, tuple[Item, ...]]:
    """For each query, every target that a row lists for it, and with ``by_group`` those of their groups."""
    members: dict[str, dict[Item, None]] = {}
    for sample in samples:
        if by_group and sample.group:
            members.setdefault(sample.group, {})[sample.target] = None
    answers: dict[Item, dict[Item, None]] = {}
    for sample in samples:
        answers.setdefault(sample.query, {}).update(members.get(sample.group) or {sample.target: None})
    return {query: tuple(targets) for query, targets in answers.items()}


def first_rows(samples: Sequence[Sample]) -> dict[Item, int]:
    """The first row of each target."""
    return {sample.target: sample.row for sample in reversed(samples)}


def photo_to_photo(
    samples: Sequence[Sample], gallery: list[Item], ks: tuple[int, ...], prefix: str
) -> list[Task]:
    """Each picture that has siblings in its group asks for any of them."""
    asking = right_answers([sample._replace(query=sample.target) for sample in samples], by_group=True)
    rows = first_rows(samples)
    questions = [
        Question(photo, tuple(other for other in group if other != photo), excluded=photo, row=rows[photo])
        for photo, group in asking.items()
        if len(group) > 1
    ]
    return [Task(questions, gallery, ks, f"{prefix}i2i_", among_targets=True)] if questions else []
