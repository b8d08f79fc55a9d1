"""CBOW: predict a token from the mean of its neighbours."""

from collections.abc import Mapping
from typing import Any, ClassVar

from oocw2v.methods.common.windows import WindowMethod


class Cbow(WindowMethod):
    defaults: ClassVar[Mapping[str, Any]] = {"lr": 0.05}


METHOD = Cbow
