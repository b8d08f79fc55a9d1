import unicodedata
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oocw2v.options import TOKENIZERS
from oocw2v.sources import decoding, rules
from oocw2v.sources.tokenize import token_stream


def compiled(text, tokenizer, piece=1 << 19):
    with mock.patch.object(decoding, "PIECE", piece):
        parts = list(decoding.between_tokens([text.encode()], tokenizer))
    stream = b"".join(token_stream(part, tokenizer) for part in parts)
    lines = (line.split(rules.GAP)[:-1] for line in stream.split(rules.BREAK))
    return [[token.decode() for token in line] for line in lines if line]


def plain_line(line, tokenizer):
    """The rules of docs/corpora.md, a character at a time."""
    tokens, open_to = [], ""  # what may continue the last token
    for char in line:
        category, code = unicodedata.category(char), ord(char)
        if category == "Cf" and char not in "\u200b\u200c\u200d":
            continue
        mark = category[0] == "M" or char in "\u200c\u200d"
        if tokenizer == "chars":
            mark |= 0x1160 <= code < 0x1200
            alone, letter = not (char.isspace() or category == "Cc" or char == "\u200b"), False
        else:
            unspaced = any(first <= code <= last for first, last in rules.UNSPACED_SCRIPTS)
            alone = unspaced and category[0] == "L"
            letter = not alone and (category[0] in "LN" or category == "Pc")
        if mark and open_to in ("letters", "marks"):
            tokens[-1] += char
        elif letter and open_to in ("letters", "after apostrophe"):
            tokens[-1] += "'" * (open_to != "letters") + char
            open_to = "letters"
        elif not mark and (letter or alone):
            tokens.append(char)
            open_to = "letters" if letter else "marks"
        else:
            open_to = "after apostrophe" * (char in "'’" and open_to == "letters")
    return [rules.spell(token, tokenizer) for token in tokens]


def plain(text, tokenizer):
    lines = text.translate(dict.fromkeys(map(ord, "\r\x85\u2028\u2029"), "\n")).split("\n")
    split = str.split if tokenizer == "whitespace" else lambda line: plain_line(line, tokenizer)
    return list(filter(None, map(split, lines)))


tricky = st.sampled_from("aZΣİé \n\r'’\u0301\u200d\u200b\xad\xa0猫ก\u0e31\u1100\u1161_-7")
anything = st.characters(codec="utf-8", exclude_characters=decoding.BAD, max_codepoint=0x3FFFF)


@settings(max_examples=600)
@given(st.text(tricky | anything, max_size=60), st.sampled_from(TOKENIZERS), st.integers(1, 40))
def test_the_compiled_tokeniser_equals_a_plain_one_wherever_buffers_end(text, tokenizer, piece):
    assert compiled(text, tokenizer, piece) == plain(text, tokenizer)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("ash\u00a0yew\u2009oak\u3000elm", "ash yew oak elm"),
        ("Café cafe\u0301", "café café"),
        ("किताब पानी", "किताब पानी"),
        ("Привет, МИР!", "привет мир"),
        (unicodedata.normalize("NFD", "한국어 공부"), "한국어 공부"),
        ("Don’t 'quote' l'eau dogs'", "don't quote l'eau dogs"),
        ("小猫在GPU上", "小 猫 在 gpu 上"),
        ("hy\xadphen new_york well-known", "hyphen new_york well known"),
    ],
)
def test_words(text, tokens):
    assert compiled(text, "words") == [tokens.split()]
