"""The training methods, by name."""

from oocw2v.methods.common.method import Method
from oocw2v.methods.common.windows import WindowMethod
from oocw2v.methods.glove import GloveMethod

METHODS: dict[str, type[Method]] = {
    "skipgram": WindowMethod,
    "cbow": WindowMethod,
    "glove": GloveMethod,
}
