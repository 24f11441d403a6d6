"""Which of a table's columns plays which role."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eigenlens.core.errors import InputError, require

ROLES = ("image", "text", "reference", "target", "sketch", "labels", "group", "split")
_PICTURE = ("image", "img", "photo", "picture")
_USUAL = {
    "image": (
        *(f"{word}{ending}" for word in _PICTURE for ending in ("", " path", " file", " name", " filename")),
        *("file", "filename", "file name", "filepath", "file path", "path"),
    ),
    "text": ("caption", "captions", "description", "title"),
}
"""Other headings that stand for a role, where exactly one of them is present."""


def plain(heading: object) -> str:
    return " ".join(str(heading).replace("_", " ").lower().split())


def _listed(headings: Sequence[str]) -> str:
    return ", ".join(f"`{heading[:40]}`" for heading in headings[:30] if heading.strip()) or "none"


class Wanted(NamedTuple):
    """The columns that a task reads."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    named: Mapping[str, str]
    """The user's own headings, by role."""
    by: tuple[str, ...] = ()
    """The headings of further columns, which figures are reported by."""

    @property
    def roles(self) -> tuple[str, ...]:
        return *self.required, *self.optional

    def _candidates(self, role: str, headings: Sequence[str]) -> list[int]:
        names, taken = [plain(heading) for heading in headings], set(map(plain, self.named.values()))
        if role in self.named:
            return [at for at, name in enumerate(names) if name == plain(self.named[role])]
        exact = [at for at, name in enumerate(names) if name == role and name not in taken]
        return exact or [
            at for at, name in enumerate(names) if name in _USUAL.get(role, ()) and name not in taken
        ]

    def is_header(self, cells: Sequence[str]) -> bool:
        return all(self._candidates(role, cells) for role in self.required)

    def further_places(self, headings: Sequence[str], where: str) -> list[int]:
        """The columns of ``by``."""
        names = [plain(heading) for heading in headings]
        for heading in self.by:
            require(
                names.count(plain(heading)) == 1,
                f"{where} needs one column `{heading}` to report by. Its headings are: {_listed(headings)}.",
            )
        return [names.index(plain(heading)) for heading in self.by]

    def places(self, headings: Sequence[str], where: str) -> dict[str, int]:
        """Each role's column."""
        unknown = sorted(set(self.named) - set(self.roles))
        allowed = ", ".join(self.roles)
        require(not unknown, f"This task has no column `{', '.join(unknown)}` to name. It has: {allowed}.")
        found = {role: self._candidates(role, headings) for role in self.roles}
        for places in found.values():
            if len(places) > 1 and len({plain(headings[at]) for at in places}) == 1:
                raise InputError(f"{where}: `{headings[places[0]]}` heads two columns. Rename one.")
        needed = {*self.required, *self.named}
        unclear = [
            role for role, places in found.items() if len(places) > 1 or (not places and role in needed)
        ]
        if unclear:
            flags = " ".join(f"--data.columns.{role} NAME" for role in unclear)
            raise InputError(
                f"{where} needs the columns {', '.join(self.required)}. "
                f"Its headings are: {_listed(headings)}.\nSay which is which: {flags}"
            )
        return {role: places[0] for role, places in found.items() if places}
