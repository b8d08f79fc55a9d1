"""The tokeniser once more, for one text: it needs no compiler, which takes a second to load."""

import re

import numpy as np

from oocw2v.sources import rules
from oocw2v.sources.rules import ALONE, APOSTROPHE, INVISIBLE, LETTER, LINE_END, MARK

# It is matched against the characters' roles.
_TOKEN_OR_END = re.compile(
    f"{LINE_END}|{ALONE}{MARK}*|{LETTER}(?:[{LETTER}{MARK}]|{APOSTROPHE}(?={LETTER}))*"
)


def sentences_of(text: str, tokenizer: str) -> list[list[str]]:
    """The tokens of each line that has any."""
    codes = np.frombuffer(text.encode("utf-32-le", "replace"), "<u4")
    roles = rules.character_roles(tokenizer, ascii_only=text.isascii())[codes]
    is_visible = roles != INVISIBLE
    text = codes[is_visible].tobytes().decode("utf-32-le")
    digits = (roles[is_visible] + ord("0")).tobytes().decode()
    sentences: list[list[str]] = [[]]
    for match in _TOKEN_OR_END.finditer(digits):
        token = text[match.start() : match.end()]
        if token in rules.LINE_ENDS:
            sentences.append([])
        elif len(token) <= 4 * rules.LONGEST_TOKEN:  # no spelling makes a longer one short enough
            token = rules.spell(token, tokenizer)
            if len(token.encode()) <= rules.LONGEST_TOKEN:
                sentences[-1].append(token)
    return [tokens for tokens in sentences if tokens]
