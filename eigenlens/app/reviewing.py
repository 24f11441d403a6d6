"""The page on which an audit's doubtful rows are kept, dropped or fixed, one at a time."""

from threading import Lock
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Response
from fastapi.responses import RedirectResponse

from eigenlens.app.responses import page, picture
from eigenlens.core.errors import require
from eigenlens.core.files import digest
from eigenlens.sheets.queue import ReviewQueue
from eigenlens.sheets.review import Decision

Field = Annotated[str, Form()]


def routes(queue: ReviewQueue) -> APIRouter:
    router, lock, count = APIRouter(), Lock(), len(queue.rows)
    places = {row["key"]: at for at, row in enumerate(queue.rows)}
    shown = (x["picture"] for row in queue.rows for x in (*row["parts"].values(), *row["suggestions"]))
    pictures = {digest(path): str(queue.folder / path) for path in shown if path}

    def following(at: int, decisions: list[Decision | None]) -> int:
        """The next undecided row, going round; ``count`` if there is none."""
        return next((x % count for x in range(at, at + count) if not decisions[x % count]), count)

    @router.get("/")
    def front(at: int | None = None, last: int = -1, changed: bool = False) -> Response:
        decisions = queue.decisions()
        at = following(0, decisions) if at is None else min(max(at, 0), count)
        earlier = (x for x in (at, last, *range(at - 1, -1, -1)) if 0 <= x < count and decisions[x])
        return page(
            "app_review.html",
            title="Review",
            queue=queue,
            at=at,
            decisions=decisions,
            undoable=next(earlier, None),
            changed=changed,
            digest=digest,
        )

    @router.post("/decide")
    def decide(key: Field, seen: Field, choice: Field, text: Field = "") -> Response:
        """``seen`` stands for the decision that the page showed. ``choice`` may be a suggestion's number."""
        require(key in places, "This row is not in the audit any more.")
        row = queue.rows[at := places[key]]
        offered = {
            str(n): Decision("fix", row["field"], x["value"]) for n, x in enumerate(row["suggestions"], 1)
        }
        offered |= {"edit": Decision("fix", "text", text.strip()), "undo": Decision("")}
        with lock:
            if digest((decisions := queue.decisions())[at]) != seen:
                return RedirectResponse(f"/?at={at}&changed=1", 303)
            queue.decide(at, decision := offered.get(choice, Decision(choice)))
        decisions[at] = decision if decision.decision else None
        return RedirectResponse(f"/?at={following(at, decisions)}&last={at}", 303)

    @router.get("/pictures/{name}")
    def listed(name: str) -> Response:
        if name not in pictures:
            raise HTTPException(404, "There is no such picture.")
        return picture(pictures[name])

    return router
