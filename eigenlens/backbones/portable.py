"""Tokenizers as the ``tokenizers`` library stores them, which needs neither torch nor transformers."""

import re
import string
from typing import Any, NamedTuple

from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers, processors
from tokenizers.models import BPE, Unigram

from eigenlens.core.errors import require

_CLIP_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


class Portable(NamedTuple):
    tokenizer: Tokenizer
    """It cleans, cuts and pads too."""
    fix_text: bool = False
    """Texts first pass through ftfy and lose their HTML entities, as in open_clip."""
    plain_special_tokens: bool = False
    """A text that spells a special token does not become it."""


def without(pattern: str, replacement: str = "") -> normalizers.Normalizer:
    return normalizers.Replace(Regex(pattern), replacement)


def no_punctuation() -> normalizers.Normalizer:
    return without(f"[{re.escape(string.punctuation)}]")


def single_spaces() -> normalizers.Normalizer:
    return normalizers.Sequence([without(r"\s+", " "), normalizers.Strip()])


def prepared(tokenizer: Tokenizer, cleaning: list[Any], length: int, pad_id: int, fixed: bool) -> Tokenizer:
    """With ``fixed``, every text is padded to ``length``; otherwise to the longest of its batch."""
    tokenizer.normalizer = normalizers.Sequence([*cleaning, *filter(None, [tokenizer.normalizer])])
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(
        pad_id=pad_id, pad_token=tokenizer.id_to_token(pad_id), length=length if fixed else None
    )
    return tokenizer


def from_clip(vocabulary: dict[str, int], merges: list[tuple[str, str]], start: int, end: int) -> Tokenizer:
    tokenizer = Tokenizer(BPE(vocabulary, merges, end_of_word_suffix="</w>"))
    words = pre_tokenizers.Split(Regex(_CLIP_WORDS), "removed", invert=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [words, pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    first, last = ((str(tokenizer.id_to_token(number)), number) for number in (start, end))
    tokenizer.post_processor = processors.RobertaProcessing(
        last, first, trim_offsets=False, add_prefix_space=False
    )
    return tokenizer


def from_transformers(tokenizer: Any) -> Tokenizer:
    if hasattr(tokenizer, "backend_tokenizer"):
        return Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    name = type(tokenizer).__name__
    require(name == "SiglipTokenizer", f"A {name} has no form that works without transformers.")
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    model = ModelProto.FromString(tokenizer.sp_model.serialized_model_proto())
    pieces = [(piece.piece, piece.score) for piece in model.pieces]
    plain = Tokenizer(Unigram(pieces, model.trainer_spec.unk_id, model.trainer_spec.byte_fallback))
    table = model.normalizer_spec.precompiled_charsmap
    plain.normalizer = normalizers.Sequence(
        [no_punctuation(), *[normalizers.Precompiled(table)] * bool(table), single_spaces()]
    )
    plain.pre_tokenizer = pre_tokenizers.Metaspace()
    end = tokenizer.eos_token, tokenizer.eos_token_id
    plain.post_processor = processors.TemplateProcessing(f"$A {end[0]}", special_tokens=[end])
    return plain
