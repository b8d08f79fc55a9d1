"""Doc2vec's distributed bag of words: skip-gram, with the document as one more context."""

from collections.abc import Mapping
from typing import Any, ClassVar

from oocw2v.methods.common.documents import DocumentMethod


class BagOfWords(DocumentMethod):
    defaults: ClassVar[Mapping[str, Any]] = {"epochs": 10}


METHOD = BagOfWords
