"""Doc2vec's distributed memory: CBOW, with the document in the mean of the contexts."""

from collections.abc import Mapping
from typing import Any, ClassVar

from oocw2v.methods.common.documents import DocumentMethod


class Memory(DocumentMethod):
    defaults: ClassVar[Mapping[str, Any]] = {"epochs": 10, "lr": 0.05}


METHOD = Memory
