"""Self-contained HTML pages. All text is escaped, and pictures are embedded."""

import base64
import io
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from eigenlens.core.files import write_text
from eigenlens.core.images import open_image


def write_page(template: str, path: Path, **content: object) -> None:
    environment = Environment(
        loader=PackageLoader("eigenlens.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["thumbnail"] = cache(_thumbnail)
    write_text(path, environment.get_template(template).render(content))


def _thumbnail(path: str) -> str:
    image = open_image(path)
    image.thumbnail((160, 160))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=82)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
