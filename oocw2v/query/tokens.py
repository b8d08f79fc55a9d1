"""The keys that a model makes of one text."""

from collections.abc import Iterable, Mapping
from typing import Any

from oocw2v.errors import InputTypeError
from oocw2v.options import CUSTOM
from oocw2v.query.lookup import as_key
from oocw2v.sources.rules import LONGEST_TOKEN
from oocw2v.sources.splitting import sentences_of
from oocw2v.store.phrases import join_phrases
from oocw2v.store.snapshot import Snapshot


def tokenize(model: Snapshot, text: str | Iterable[Any]) -> list[str]:
    """A string is split as in training, and tokens are taken verbatim. Phrases are then joined."""
    tokenizer = model.settings.tokenizer
    if isinstance(text, bytes | Mapping) or not isinstance(text, Iterable):
        raise InputTypeError(
            f"tokenize takes a string or a list of tokens, not the {type(text).__name__} "
            f"{text!r:.40}"
        )
    if not isinstance(text, str):
        sentences = [[token for token in map(as_key, text) if _is_read(token)]]
    elif tokenizer == CUSTOM:
        raise InputTypeError(
            f"{model.store.path} was trained with a tokeniser of your own, which is not stored; "
            "pass the tokens that it gives, as in model.tokenize(my_tokenizer(text))"
        )
    else:
        sentences = sentences_of(text, tokenizer)
    return [key for tokens in sentences for key in join_phrases(model, tokens)]


def _is_read(token: str) -> bool:
    return 0 < len(token.encode(errors="surrogatepass")) <= LONGEST_TOKEN
