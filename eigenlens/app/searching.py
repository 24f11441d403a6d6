"""The search page and its JSON API."""

from collections.abc import Sequence
from threading import Lock
from typing import Annotated, Any

from fastapi import APIRouter, Form, HTTPException, Query, Response, UploadFile
from PIL import Image
from pydantic import BaseModel, Field

from eigenlens import Index, InputError
from eigenlens.app.responses import as_json, page, picture
from eigenlens.core.errors import require

MOST_RESULTS = 1000


class Asked(BaseModel, extra="forbid"):
    text: str = ""
    like: str = ""
    """The path of an indexed picture, as the query's photo."""
    top: int = Field(10, ge=1, le=MOST_RESULTS)
    where: list[str] = []
    index: int = Field(0, ge=0)
    token: str = ""


class Uploaded(Asked):
    image: UploadFile | None = None
    sketch: UploadFile | None = None
    shown: str = ""
    """Like ``like``, but a picture's address on the page."""


def routes(indexes: Sequence[tuple[str, Index]]) -> APIRouter:
    router, lock = APIRouter(), Lock()

    def listed(number: int, place: int) -> str:
        if not (0 <= number < len(indexes) and 0 <= place < len(indexes[number][1].paths)):
            raise HTTPException(404, "There is no such picture.")
        return indexes[number][1].paths[place]

    def query(asked: Asked) -> dict[str, Any]:
        """A path counts only if an index lists it, so no other file is ever opened."""
        is_listed = any(asked.like in index.places for _, index in indexes)
        require(is_listed or not asked.like, "`like` must be the path of an indexed picture.")
        parts: dict[str, Any] = {"text": asked.text.strip() or None, "image": asked.like or None}
        if isinstance(asked, Uploaded):
            if asked.shown:
                *_, number, place = ["", *asked.shown.split("/")]
                require(number.isdecimal() and place.isdecimal(), "There is no such picture.")
                parts["image"] = listed(int(number), int(place))
            uploads = {"image": asked.image, "sketch": asked.sketch}
            parts |= {
                name: file.file.read()
                for name, file in uploads.items()
                if file and (file.filename or file.size)
            }
        return parts | {"top": asked.top, "where": [x for x in asked.where if x]}

    def search(index: Index, parts: dict[str, Any]) -> list[dict[str, Any]]:
        with lock:  # one query already uses every core
            return index.records(index.search(**parts))

    def answer(asked: Asked) -> Response:
        require(asked.index < len(indexes), f"index must be below {len(indexes)}.")
        return as_json(search(indexes[asked.index][1], query(asked)))

    @router.get("/api/search")
    def by_address(asked: Annotated[Asked, Query()]) -> Response:
        return answer(asked)

    @router.post("/api/search")
    def by_form(asked: Annotated[Uploaded, Form()]) -> Response:
        return answer(asked)

    @router.get("/pictures/{number}/{place}")
    def shown(number: int, place: int) -> Response:
        return picture(listed(number, place))

    @router.get("/")
    def front() -> Response:
        readers = [index.model.towers("query") for _, index in indexes]
        catalogue = max((index.catalogue for _, index in indexes), key=lambda x: len(x.headings))
        return page(
            "app_search.html",
            title="Search",
            sketches=any("sketch" in towers for towers in readers),
            joins=all("image" in towers for towers in readers),
            count=max(len(index.paths) for _, index in indexes),
            catalogue=catalogue,
        )

    @router.post("/results")
    def results(asked: Annotated[Uploaded, Form()]) -> Response:
        parts, sides = query(asked), []
        for name, index in indexes:
            try:
                sides.append({"name": name, "index": index, "hits": search(index, parts), "error": ""})
            except InputError as error:  # the other index may still answer
                sides.append({"name": name, "index": index, "hits": [], "error": str(error)})
        return page("app_results.html", sides=sides)

    for _, index in indexes:  # the first query of a process is slow
        search(
            index,
            {"text": "a"}
            if index.model.collator("query").accepts(["text"])
            else {"image": Image.new("RGB", (1, 1))},
        )
    return router
