"""`TextVectorizer`: a scikit-learn transformer that trains a model and embeds with it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from oocw2v.base.arrays import Array, Floats
from oocw2v.base.extras import require
from oocw2v.errors import InputError, InputTypeError
from oocw2v.model import Model, train
from oocw2v.store.temporary import ModelFolder

__all__ = ["TextVectorizer"]

_base = require("sklearn.base", "sklearn", "oocw2v.sklearn")
_validation = require("sklearn.utils.validation", "sklearn", "oocw2v.sklearn")


class _Folder(ModelFolder):
    """Its files go into a pickle."""

    def __getstate__(self) -> dict[str, Array]:
        """As mapped arrays, which joblib writes a piece at a time."""
        files = [path for path in sorted(self.path.rglob("*")) if path.is_file()]
        return {
            path.relative_to(self.path).as_posix(): np.asarray(np.memmap(path, np.uint8, "r"))
            for path in files
            if path.stat().st_size
        }

    def __setstate__(self, files: dict[str, Array]) -> None:
        _Folder.__init__(self)
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            content.tofile(self.path / name)


class TextVectorizer(_base.TransformerMixin, _base.BaseEstimator):  # type: ignore[name-defined,misc]
    """Turns texts into vectors: `fit` is `oocw2v.train`, and `transform` is `Model.embed`.

    A text is a string or a list of tokens. The parameters are `train`'s, and None leaves one at its
    default there. The model is kept in a temporary folder, as `model_`; a pickle holds all of it.
    """

    def __init__(
        self,
        *,
        method: str = "skipgram",
        dim: int = 100,
        window: int | None = 15,
        epochs: int | None = 10,
        min_count: int | None = None,
        max_vocab: int | None = None,
        negative: int | None = None,
        hs: bool | None = None,
        sample: float | None = None,
        ns_exponent: float | None = None,
        lr: float | None = None,
        min_lr: float | None = None,
        x_max: float | None = None,
        subwords: tuple[int, int] | str | None = None,
        buckets: int | None = None,
        phrases: int | None = None,
        phrase_threshold: float | None = None,
        phrase_scoring: str | None = None,
        tokenizer: str | Callable[[str], Iterable[Any]] = "words",
        seed: int | None = None,
        threads: int | None = None,
        memory: str | int | None = None,
        backend: str | None = None,
    ) -> None:
        given = dict(locals())
        for name in self._get_param_names():
            setattr(self, name, given[name])

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        """Train on the texts. `y` is ignored."""
        folder, options = _Folder(), self.get_params(deep=False)
        # It is never updated, so it need keep no text.
        self.model_ = train(folder.path, iter(_texts(X)), **options, replay_store=0)
        self._folder = folder
        return self

    def fit_transform(self, X: Iterable[Any], y: Any = None) -> Floats:
        """The same as `fit` and then `transform`, also for texts that can be read only once."""
        texts = list(X) if iter(_texts(X)) is X else X
        return self.fit(texts).transform(texts)

    def transform(self, X: Iterable[Any]) -> Floats:
        """A float32 row for each text; zeros for one with no known word."""
        _validation.check_is_fitted(self)
        function = self.tokenizer if callable(self.tokenizer) else None
        return self.model_.embed(iter(_texts(X)), tokenizer=function, threads=self.threads)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """textvectorizer0, textvectorizer1 and so on."""
        _validation.check_is_fitted(self)
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{column}" for column in range(self.model_.dim)], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "model_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_folder" in state:
            self.model_ = Model(self._folder.path, memory=self.memory)


def _texts(given: Any) -> Iterable[Any]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"TextVectorizer takes a list of texts, not one {type(given).__name__}")
    # Several columns may be tokens, but not if they are objects, as those of a data frame are.
    is_table = isinstance(given, np.ndarray) and given.ndim == 2 and given.dtype == object
    if is_table or hasattr(given, "columns") or getattr(given, "shape", ())[1:] == (1,):
        raise InputTypeError(
            "TextVectorizer takes one column of texts, not a table. In a ColumnTransformer, name "
            'it as "text" rather than ["text"]'
        )
    return given
