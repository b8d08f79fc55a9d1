"""Skip-gram: predict a token from each of its neighbours in turn."""

from oocw2v.methods.common.windows import WindowMethod


class METHOD(WindowMethod):
    defaults: dict[str, float] = {}  # noqa: RUF012
