"""Texts as plain words."""

import re
from collections import Counter
from collections.abc import Collection, Iterable


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def commonest(texts: Iterable[str], count: int, but: Collection[str] = ()) -> list[str]:
    found = Counter(word for text in texts for word in words(text) if word not in but)
    return [word for word, _ in found.most_common(count)]
