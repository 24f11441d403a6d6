"""Self-contained HTML pages. All text is escaped, and pictures are embedded."""

import base64
import io
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from eigenlens.core.files import write_text
from eigenlens.core.images import open_image
from eigenlens.core.records import IMAGE_MARK, Item
from eigenlens.core.sketches import Sketchbook


def templates(autoescape: bool = True) -> Environment:
    loader = PackageLoader("eigenlens.reports")
    return Environment(loader=loader, autoescape=autoescape, undefined=StrictUndefined, trim_blocks=True)


def write_page(template: str, path: Path, **content: object) -> None:
    environment = templates()
    environment.filters["thumbnails"] = cache(_thumbnails)
    environment.filters["png"] = lambda file: _address("png", file.read_bytes())
    environment.filters["words"] = lambda item: (item.text or "").replace(IMAGE_MARK, "").strip()
    write_text(path, environment.get_template(template).render(content))


def _thumbnails(item: Item) -> list[str]:
    """Its picture and its sketch. One that has gone since it was embedded is left out."""
    try:
        images = [open_image(item.image, 320)] if item.image else []
        images += [Sketchbook().draw(item.sketch)] if item.sketch else []
    except OSError, ValueError:
        return []
    return [_thumbnail(image) for image in images]


def _thumbnail(image: Image.Image) -> str:
    return _address("jpeg", small_jpeg(image, 160))


def small_jpeg(image: Image.Image, side: int) -> bytes:
    image.thumbnail((side, side))
    image.save(buffer := io.BytesIO(), "JPEG", quality=82)
    return buffer.getvalue()


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
