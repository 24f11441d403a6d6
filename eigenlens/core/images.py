"""Opening a picture by its address, wherever its bytes are."""

import io
import re

from PIL import Image, UnidentifiedImageError

from eigenlens.core import containers, imaging

_JPEG_END = b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")


def _source(picture: str) -> imaging.Source:
    content = containers.content(picture)
    return picture if content is None else io.BytesIO(content)


def open_image(picture: str, least: int | None = None) -> Image.Image:
    """See ``imaging.open_image``."""
    return imaging.open_image(_source(picture), least)


def open_sketch(picture: str) -> Image.Image:
    return imaging.open_sketch(_source(picture))


def _without_scan(source: imaging.Source) -> imaging.Source:
    """Any bits decode to something, so a JPEG whose one scan runs up to its end can fail only in its header.

    Checking a large photo then takes a fifth of the time.
    """
    with Image.open(source, formats=imaging.FORMATS) as image:
        if image.format not in ("JPEG", "MPO") or not image.fp:
            return source
        header, following = image.fp.tell(), _JPEG_MARKER.search(image.fp.read())
        if not following or following[0] != _JPEG_END:
            return source
        image.fp.seek(0)
        return io.BytesIO(image.fp.read(header) + _JPEG_END)


def fault(picture: str) -> str | None:
    """Why a picture cannot be decoded, if it cannot."""
    try:
        imaging.decode(_without_scan(_source(picture)), least=1)
    except Image.DecompressionBombError:
        return imaging.TOO_LARGE
    except UnidentifiedImageError:
        return "not an image"
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        return str(error)
    return None
