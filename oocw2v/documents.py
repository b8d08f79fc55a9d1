"""What a model does for whole texts: `embed`, and the view that `documents` gives."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack, overload

from oocw2v.base.arrays import Floats, unit
from oocw2v.base.progress import Progress, for_user
from oocw2v.embedding.texts import Texts, are_files, two_formats, warn_of_empty
from oocw2v.errors import InputTypeError, MissingKeyError, SettingsError
from oocw2v.keywords import listing, refuse_unknown
from oocw2v.options import EmbedOptions
from oocw2v.query import lookup, similar
from oocw2v.query.search import Searcher
from oocw2v.sources.naming import LONGEST_KEY, with_ids
from oocw2v.vectors import PathLike, Vectors

_ONE_NAME = re.compile(r"\S*[/:]\S|\S+\.[a-zA-Z]\w{1,4}$")  # a path, or a line of one
_FILE_ENDING = re.compile(r"\.[a-zA-Z]\w{1,4}(:\d+)?$")


class Words(Vectors):
    """The vectors of words, from which those of texts are made."""

    _texts_shown: Texts | None = None
    _documents_shown: Searcher | None = None

    def _forget_texts(self, *, close: bool = False) -> None:
        """For when another generation is shown, or none."""
        texts, documents = self._texts_shown, self._documents_shown
        self._texts_shown = self._documents_shown = None
        if close and texts:
            texts.close()
        if close and documents:
            documents.model.close()

    @property
    def _texts(self) -> Texts:
        model = self._open
        self._texts_shown = self._texts_shown or Texts(model, self._memory)
        return self._texts_shown

    @property
    def _document_searcher(self) -> Searcher:
        words = self._searcher
        if self._documents_shown:
            return self._documents_shown
        if words.model.embedded:
            return words
        if "documents" not in words.model.generation["tables"]:
            raise SettingsError(
                f"{words.model.store.path} has no vectors of documents. Train with --method "
                "doc2vec, or make a model of them with `oocw2v embed`"
            )
        self._documents_shown = Searcher(words.model.facing("documents"), words.spare_bytes)
        return self._documents_shown

    @property
    def documents(self) -> "Documents":
        """The documents' vectors by their keys, in a doc2vec model or one that `embed` made."""
        return Documents(self)

    @overload
    def embed(self, texts: Any, **options: Unpack[EmbedOptions]) -> Floats: ...

    @overload
    def embed(
        self,
        texts: Any,
        out: PathLike,
        *,
        ids: Iterable[Any] | None = None,
        dtype: str = "float32",
        escape: bool = False,
        overwrite: bool = False,
        **options: Unpack[EmbedOptions],
    ) -> dict[str, Any]: ...

    @listing(EmbedOptions, defaults=False)
    def embed(
        self,
        texts: Any,
        out: PathLike | None = None,
        *,
        ids: Iterable[Any] | None = None,
        dtype: str = "float32",
        escape: bool = False,
        overwrite: bool = False,
        **options: Unpack[EmbedOptions],
    ) -> Floats | dict[str, Any]:
        """A float32 vector for each text, in order; zeros for one with no known word.

        A text is a string or a list of tokens; a `Path` stands for the documents of its files. A
        doc2vec model infers, and any other pools its words' vectors.

        With `out`, `texts` is a corpus as for `train`, and the vectors are written with their keys:
        as by `export`, or as a model if the name ends in `.model`. `format` may name either kind.
        It then returns the count of `documents`, and of the `empty` ones.
        """
        refuse_unknown(options, EmbedOptions)
        read, written = two_formats(options.get("format"))
        given = {**options, "format": read}
        if out is not None:
            dtype = getattr(dtype, "__name__", str(dtype))
            return self._texts.write(
                with_ids(texts, ids),
                Path(out).expanduser(),
                given,
                format=written,
                dtype=dtype,
                escape=escape,
                overwrite=overwrite,
            )
        if ids is not None or written or dtype != "float32":
            raise InputTypeError("ids, dtype and such a format are for a file; name one as out=")
        if are_files(texts):
            return self._texts.of_files(texts, given)
        vectors, empty = self._texts.vectors([texts] if isinstance(texts, str) else texts, given)
        warn_of_empty(for_user(bool(options.get("progress"))), empty, len(vectors))
        return vectors[0] if isinstance(texts, str) else vectors


class Documents(Vectors):
    """The documents of whichever generation their model shows.

    In a search, a string that is no document's key is taken as a new text.
    """

    def __init__(self, words: Words) -> None:
        self._words, self._memory = words, words._memory
        self._progress = Progress()
        words._document_searcher  # noqa: B018  so that a model without any is refused now

    def __reduce__(self) -> tuple[type, tuple[Words]]:
        return Documents, (self._words,)

    def __repr__(self) -> str:
        return f"<documents of {self._words!r}>"

    @property
    def _searcher(self) -> Searcher:
        return self._words._document_searcher

    def _query(self, positive: Any, negative: Any, *, skip: bool = False) -> similar.Query:
        added, taken = (self._meant(similar.terms_in(each), skip) for each in (positive, negative))
        return super()._query(added, taken, skip=skip)

    def _meant(self, terms: Sequence[Any], skip: bool) -> list[Any]:
        """With a vector for each new text."""
        meant = []
        for term in terms:
            if isinstance(term, str) and term not in self:
                if not self._is_like_a_key(term):
                    term = self._as_a_text(term, skip)
                elif not skip and os.path.isfile(term):  # noqa: PTH113  this one never raises
                    missing = lookup.missing_key(self._open, term).args[0]
                    raise MissingKeyError(f"{missing}. To search by that file, give its text")
            meant.append(term)
        return meant

    def _is_like_a_key(self, term: str) -> bool:
        """Such a string is a mistyped key, though words may be found in it."""
        if len(term) > LONGEST_KEY or "\n" in term:
            return False
        if len(term.split()) == 1:
            return bool(_ONE_NAME.match(term))
        folder, slash, _ = self.key(0).partition("/")
        return term.startswith(folder + slash) and bool(_FILE_ENDING.search(term))

    def _as_a_text(self, text: str, skip: bool) -> Floats:
        (vector,), empty = self._words._texts.vectors([text], {})
        if empty and not skip:
            missing = lookup.missing_key(self._open, text[:200]).args[0]
            raise MissingKeyError(f"{missing}. As a new text, it has no known word")
        self._progress.say(f"{text[:60]!r} is no document's key, so it is read as a text")
        return unit(vector)
