"""The training methods, by name."""

from oocw2v.training.glove import GloveMethod
from oocw2v.training.material import Method
from oocw2v.training.windows import WindowMethod

METHODS: dict[str, type[Method]] = {
    "skipgram": WindowMethod,
    "cbow": WindowMethod,
    "glove": GloveMethod,
}
