"""Opening a picture by its address, wherever its bytes are."""

import io

from PIL import Image, UnidentifiedImageError

from eigenlens.core import containers, imaging


def _source(picture: str) -> imaging.Source:
    content = containers.content(picture)
    return picture if content is None else io.BytesIO(content)


def open_image(picture: str, least: int | None = None) -> Image.Image:
    """See ``imaging.open_image``."""
    return imaging.open_image(_source(picture), least)


def open_sketch(picture: str) -> Image.Image:
    return imaging.open_sketch(_source(picture))


def fault(picture: str) -> str | None:
    """Why a picture cannot be decoded, if it cannot."""
    try:
        imaging.decode(_source(picture), least=1)
    except Image.DecompressionBombError:
        return imaging.TOO_LARGE
    except UnidentifiedImageError:
        return "not an image"
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        return str(error)
    return None
