"""Skip-gram: predict a token from each of its neighbours in turn."""

from oocw2v.methods.common.windows import WindowMethod


class SkipGram(WindowMethod):
    """The kernels tell the window methods apart by their names."""


METHOD = SkipGram
