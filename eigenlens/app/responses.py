"""Pages, pictures and JSON, as the app answers with them."""

import json
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from eigenlens.core.files import printable
from eigenlens.core.images import fault, open_image
from eigenlens.core.pictures import exists
from eigenlens.reports.pages import small_jpeg, templates

SIDE = 384
_TEMPLATES = templates()


def page(template: str, status: int = 200, **content: object) -> Response:
    return HTMLResponse(printable(_TEMPLATES.get_template(template).render(content)), status)


def as_json(content: Any, status: int = 200) -> Response:
    """Escaped to ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(content), status, media_type="application/json")


def refusal(request: Request, status: int, message: str) -> Response:
    if request.scope["path"].startswith(("/api/", "/results")):
        return as_json({"error": message}, status)
    return page("refusal.html", status, title="That did not work", message=message)


def picture(path: str) -> Response:
    """Drawn anew and small, so that no file's own bytes or metadata leave the machine."""
    if not exists(path) or fault(path):
        raise HTTPException(404, "That picture is gone.")
    return Response(small_jpeg(open_image(path, SIDE), SIDE), media_type="image/jpeg")
