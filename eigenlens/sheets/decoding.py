"""A text table's bytes as text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import chardet

from eigenlens.core.errors import InputError, require

_CODE_PAGES = [f"cp{number}" for number in (874, 932, 949, *range(1250, 1259))]
_CANDIDATES = ["utf-16", "utf-32", "gb18030", "big5hkscs", *_CODE_PAGES]
"""What spreadsheets save."""
_FOREIGN = re.compile(rb"(?<![^\s,;\"/])[^\s,;\"/]*[\x80-\xff][^\s,;\"/]*")
"""A word that is not plain ASCII. Among thousands of English rows, the detector would overlook a few."""


def lines(content: bytes) -> Iterator[str]:
    """Of what :func:`decode` gave, with their ends."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="")


def decode(path: Path, encoding: str | None) -> tuple[bytes, str | None]:
    """The text as UTF-8, and the encoding that was taken for it if that is a guess and not Unicode.

    As one string, a large file could take four times the memory.
    """
    raw = path.read_bytes()
    with suppress(UnicodeDecodeError):
        if not encoding and all(lines(raw)):
            return raw, None
    try:
        return raw.decode(encoding or "utf-8").encode(), None
    except LookupError as error:
        raise InputError(
            f"There is no encoding {encoding}. Some are utf-8, cp1251, cp1252 and gbk."
        ) from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
    lenient = raw.decode(errors="replace")
    strays = lenient.count("\ufffd")
    require(
        not encoding and len(lenient) - len(lenient.encode("ascii", "ignore")) - strays < strays,
        f"{path}, row {line}: a byte is not valid {encoding or 'UTF-8, though the file is otherwise'}. "
        "Retype that row, or name the file's encoding with --data.encoding.",
    )
    guess = chardet.detect(b" ".join(_FOREIGN.findall(raw)), include_encodings=_CANDIDATES)["encoding"]
    try:
        name = codecs.lookup(guess or "").name
        return raw.decode(name).encode(), None if name.startswith("utf") else name
    except (LookupError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not text in a known encoding. Name its own with --data.encoding."
        ) from error
