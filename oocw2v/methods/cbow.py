"""CBOW: predict a token from the mean of its neighbours."""

from oocw2v.methods.common.windows import WindowMethod


class METHOD(WindowMethod):
    defaults = {"lr": 0.05}  # noqa: RUF012
