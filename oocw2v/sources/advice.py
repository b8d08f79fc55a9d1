"""Warnings for text that the chosen tokeniser does not suit."""

import re

from oocw2v.sources.rules import UNSPACED_SCRIPTS

SAMPLE = 1 << 13
_UNSPACED = re.compile("[" + "".join(f"{chr(a)}-{chr(b)}" for a, b in UNSPACED_SCRIPTS) + "]")
_ID = re.compile(r"(?=\S*\d)\w+([-:./#]\w+)+|(?=\w*\d)\w*[A-Z]\w*")


def about(text: bytes, tokenizer: str) -> str | None:
    sample = text[:SAMPLE].decode(errors="ignore")
    words = [word[:100] for word in sample.split()]
    ids = [word for word in words if tokenizer == "words" and _ID.fullmatch(word)]
    if len(ids) > len(words) / 2:
        return (
            f"the text looks like IDs, such as {ids[0]!r}, which --tokenizer words splits and "
            "lowers; --tokenizer whitespace keeps them whole"
        )
    if len(_UNSPACED.findall(sample)) > len(sample) / 5:
        cure = "segment it first (with jieba, MeCab or PyThaiNLP) and pass --tokenizer whitespace"
        if tokenizer == "words":
            return f"in scripts without spaces each character is a token; for words, {cure}"
        if tokenizer == "whitespace" and sum(map(len, words)) > 5 * len(words):
            return f"the text has few spaces, so whole phrases become keys; {cure}"
    return None
