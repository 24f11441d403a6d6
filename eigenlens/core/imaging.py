"""Finding pictures, decoding them as a person sees them, and shaping them for a model.

An ONNX export gets a copy of this file, so it imports nothing of eigenlens.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

pillow_heif.register_heif_opener()

Source = str | IO[bytes]
WHITE = (255, 255, 255)
PAPER = 250
"""A sketch's pixel is ink if any of its colours is darker."""
MAX_PIXELS = 89_478_485
MAX_ASPECT = 64
"""A thinner strip is squeezed to this shape, since scaling or padding it could take gigabytes."""
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "JPEG2000", "PPM", "TIFF")
TOO_LARGE = f"larger than the limit of {MAX_PIXELS:,} pixels"

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # such a picture is refused here


def image_suffixes() -> set[str]:
    return {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}


def find_images(folder: Path) -> list[str]:
    """Every picture under a folder, in order. Hidden files and folders, such as ``._x.jpg``, are not.

    Links are followed, but no folder is entered twice.
    """
    return sorted(_walk(folder))


def has_images(folder: Path) -> bool:
    return any(_walk(folder))


def _walk(folder: Path) -> Iterator[str]:
    suffixes, entered, linked = image_suffixes(), set(), [folder]
    for top in linked:  # it grows: a folder's own place is preferred to a link's
        for parent, folders, names in os.walk(top):
            if (real := Path(parent).resolve()) in entered:
                folders.clear()
                continue
            entered.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            links = (path for name in folders if (path := Path(parent, name)).is_symlink())
            linked += [link for link in links if not folder.resolve().is_relative_to(link.resolve())]
            files = (Path(parent, name) for name in names if not name.startswith("."))
            yield from (str(path) for path in files if path.suffix.lower() in suffixes and not path.is_fifo())


def open_image(picture: Source, least: int | None = None) -> Image.Image:
    """The picture upright, in 8-bit RGB, with anything transparent on white.

    Args:
        picture: A file's path, or an open file.
        least: A JPEG may be decoded at down to an eighth, while both sides keep this many pixels.
    """
    image = decode(picture, least)
    if image.mode == "F":
        image = Image.fromarray((np.asarray(image) * 255).round().astype(np.uint8))
    elif image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, WHITE), image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")
    if max(image.size) > (longest := MAX_ASPECT * min(image.size)):
        image = image.resize((min(image.width, longest), min(image.height, longest)))
    return image


def decode(picture: Source, least: int | None) -> Image.Image:
    with Image.open(picture, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(TOO_LARGE)
        if least and image.format in ("JPEG", "MPO"):
            image.draft(None, (least, least))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F" and not np.all(np.abs(np.asarray(image) - 0.5) <= 0.5):
        raise ValueError("its floating-point values are not from 0 to 1, so their brightness is unknown")
    return image


def open_sketch(picture: Source) -> Image.Image:
    """Square: a wide one is padded, never cropped."""
    image = open_image(picture)
    image.thumbnail((896, 896))
    return pad_to_ratio(image, 1, WHITE)


def has_ink(image: Image.Image | np.ndarray) -> bool:
    return bool(np.asarray(image).min() < PAPER)


def shaped(
    image: Image.Image, width: int, height: int, fit: str, interpolation: str, round_down: bool
) -> Image.Image:
    """The picture as a vision tower sees it. ``round_down`` is for the margin of a crop."""
    resample = Image.Resampling[interpolation.upper()]
    if fit == "squash":
        return image.resize((width, height), resample)
    if fit == "pad" or (fit == "targetpad" and max(image.size) > 8192):
        image.thumbnail((4 * max(width, height),) * 2)  # or a long strip would be padded to a huge square
    if fit == "pad":
        scale = max(image.width / width, image.height / height)
        image = pad_to(image, round(scale * width), round(scale * height), WHITE)
    elif fit == "targetpad":
        image = pad_to_ratio(image, 1.25, (0, 0, 0))
    # Rounded as torchvision's Resize and CenterCrop do, which the pretrained models were fed by.
    wanted, given = max((width, image.width), (height, image.height), key=lambda pair: pair[0] / pair[1])
    image = image.resize((wanted * image.width // given, wanted * image.height // given), resample)
    left, top = (x // 2 if round_down else round(x / 2) for x in (image.width - width, image.height - height))
    return image.crop((left, top, left + width, top + height))


def pad_to_ratio(image: Image.Image, ratio: float, colour: tuple[int, int, int]) -> Image.Image:
    """Pad the shorter side evenly until the longer is at most ``ratio`` times as long."""
    least = round(max(image.size) / ratio)
    return pad_to(image, max(image.width, least), max(image.height, least), colour)


def pad_to(image: Image.Image, width: int, height: int, colour: tuple[int, int, int]) -> Image.Image:
    canvas = Image.new("RGB", (width, height), colour)
    canvas.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
    return canvas
