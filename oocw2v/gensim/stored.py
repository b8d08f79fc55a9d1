"""What a trainable model shows of its tables, and how it is saved, loaded and pickled."""

import datetime
import io
import json
from collections.abc import Collection
from typing import Any, ClassVar, Self

import numpy as np

import oocw2v
from oocw2v.errors import InputError, UnsupportedError
from oocw2v.gensim import archive, arguments, notices
from oocw2v.gensim.backing import Backing
from oocw2v.gensim.models.keyedvectors import KeyedVectors
from oocw2v.options import Settings
from oocw2v.vectors import Vectors

_BY_KEY = "vectors_lockf and expandos of "  # and a table's name: a saved attribute


class WrongClassError(InputError, AttributeError):
    """A file holds another kind of model. gensim raises AttributeError."""


class Stored:
    """Each table is shown by a `KeyedVectors`, into which the user may write."""

    wv: KeyedVectors
    vector_size: int
    memory: str | int | None
    _kinds: ClassVar[dict[str, type["Stored"]]] = {}  # our own classes, by name
    _kind: ClassVar[str]
    _backing: Backing | None = None
    _integers = False  # the words are

    def __init_subclass__(cls, kind: bool = False) -> None:
        if kind:
            cls._kind, cls._kinds[cls.__name__] = cls.__name__, cls

    def __init__(self) -> None:
        self._hidden: dict[str, KeyedVectors] = {}  # by table, those that have been asked for
        self.lifecycle_events: list[dict[str, Any]] | None = []

    def _views(self) -> dict[str, KeyedVectors]:
        return {"input": self.wv, **self._hidden}

    def _show(self) -> None:
        """Point the views at the present generation."""
        assert self._backing
        self._hidden = {}
        self._point(self.wv, self._backing.model, self._integers)

    def _point(self, view: KeyedVectors, source: Vectors, integers: bool) -> None:
        """Within one model rows are permanent, so the user's attributes of the keys still hold."""
        assert self._backing
        folder, shown = self._backing.folder, view._shown
        is_same_model = shown is not None and shown.owner in (None, folder)
        held = vars(view).get("expandos", {}) if is_same_model else {}
        view._show(source, folder, integers=integers)
        if held.keys() - {"count"}:
            view.expandos = held | view.expandos
            view.allocate_vecattrs()

    def _forget(self) -> None:
        """Have no vocabulary."""
        self._backing, self._hidden = None, {}
        for view in self._views().values():
            view._shown = None
            KeyedVectors.__init__(view, self.vector_size)

    def _hidden_view(self, table: str, attribute: str) -> KeyedVectors:
        if table not in self._hidden:
            source = self._backing.table(table) if self._backing else None
            if source is None or self._backing is None:
                raise AttributeError(f"this model has no {attribute}")
            self._hidden[table] = KeyedVectors(source.dim)._show(source, self._backing.folder)
        return self._hidden[table]

    def _take_changes(self) -> None:
        """Store what the user has written into the arrays, so that a run or a save has it."""
        if not self._backing:
            if len(self.wv):
                raise _other_keys()
            return
        changed = {}
        for table, view in self._views().items():
            shown = view._shown
            if not shown or shown.snapshot.identity != self._backing.snapshot.identity:
                raise _other_keys()
            if view._has_own_keys:
                raise _other_keys()
            if view._has_own_vectors:
                changed[table] = view.vectors
                shape = len(shown.table), shown.table.width
                if np.shape(view.vectors) != shape:
                    raise InputError(
                        f"the vectors need the shape {shape}, not {view.vectors.shape}"
                    )
        if changed:
            self._backing.assign(changed)
            self._show()

    def add_lifecycle_event(
        self, event_name: str, log_level: int | None = None, **event: Any
    ) -> None:
        """Append to `lifecycle_events`, unless that is None. It is logged at a `log_level`."""
        now = datetime.datetime.now().isoformat()
        event |= {"datetime": now, "oocw2v": oocw2v.__version__, "event": event_name}
        if log_level:
            notices.log.log(log_level, "%s: %s", type(self).__name__, event)
        if self.lifecycle_events is not None:
            self.lifecycle_events.append(event)

    def save(
        self,
        fname_or_handle: Any,
        separately: list[str] | None = None,
        sep_limit: int = notices.SEP_LIMIT,
        ignore: Collection[str] = (),
        pickle_protocol: int = notices.PICKLE_PROTOCOL,
    ) -> None:
        """Write one file. A name that ends in / gets a directory, which `oocw2v.open` reads too.

        Attributes of your own are saved if JSON can hold them, unless they are to be ignored.
        """
        notices.saving_without_effect(separately, sep_limit, pickle_protocol)
        notices.without_effect(ignore={"wv", "dv", "syn1", "syn1neg"}.intersection(ignore))
        self._take_changes()
        kept = {name: value for name, value in self._attributes().items() if name not in ignore}
        self._write(fname_or_handle, _as_json(kept))

    def _attributes(self) -> dict[str, Any]:
        held = ("_backing", "_hidden", "_inference", "wv", "dv", "hashfxn", "random")
        own = {name: value for name, value in vars(self).items() if name not in held}
        views = {table: view for table, view in self._views().items() if table not in self._hidden}
        return own | {f"{_BY_KEY}{table}": _by_key(view) for table, view in views.items()}

    def _write(self, target: Any, attributes: dict[str, Any]) -> None:
        facts = {"class": self._kind, "integers": self._integers, "attributes": attributes}
        archive.save(target, facts, self._backing.snapshot if self._backing else None)

    @classmethod
    def _load(cls, fname: Any, mmap: str | None = None, *, memory: str | int | None = None) -> Self:
        """What `save` wrote, or a directory that oocw2v trained. Large arrays stay on disk."""
        if mmap not in (None, "r", "c"):
            raise UnsupportedError(f"mmap={mmap!r} would change the file; call save() instead")
        saved = archive.load(fname)
        attributes = saved.facts.get("attributes", {})
        memory = attributes.get("memory") if memory is None else memory
        backing = _backing_of(saved, memory)
        name = saved.facts.get("class", "")
        if backing and not name:
            name = _kind_of(backing)
            attributes = arguments.attributes_of(backing.snapshot.settings)
        kind = cls._kinds.get(name)
        if kind is None or not (issubclass(kind, cls) or cls._kind == name):
            cure = f"{name}.load" if name else "oocw2v.open"
            raise WrongClassError(f"{fname} holds no {cls.__name__}; open it with {cure}")
        model = object.__new__(kind if issubclass(kind, cls) else cls)
        model._restore(backing, attributes | {"memory": memory})
        return model

    class _OnlyOnTheClass:
        def __get__(self, instance: object, owner: type["Stored"]) -> Any:
            if instance is not None:  # whose result is easily thrown away
                raise AttributeError(f"call load on the class, as in {owner.__name__}.load(path)")
            return owner._load

    load = _OnlyOnTheClass()

    def _restore(self, backing: Backing | None, attributes: dict[str, Any]) -> None:
        self._kinds[self._kind].__init__(self)
        vars(self).update(attributes, _backing=backing)
        if backing:
            self._show()
        else:
            self._forget()
        for table, view in self._views().items():
            for name, (dtype, values) in vars(self).pop(f"{_BY_KEY}{table}", {}).items():
                place = vars(view) if name == "vectors_lockf" else view.expandos
                place[name] = np.fromiter(values, dtype)

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        """A pickle holds the whole model, since its folder goes with this process."""
        self._take_changes()
        file = io.BytesIO()
        self._write(file, {})
        return file.getvalue(), self._attributes()

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        data, attributes = state
        saved = archive.load(io.BytesIO(data))
        self._restore(_backing_of(saved, attributes["memory"]), attributes)


def _by_key(view: KeyedVectors) -> dict[str, tuple[str, list[Any]]]:
    """The user's locks and attributes of the keys, each with its type."""
    arrays = {**vars(view).get("expandos", {})}
    arrays.pop("count", None)
    arrays["vectors_lockf"] = np.ravel(getattr(view, "vectors_lockf", 1))
    return {name: (values.dtype.str, values.tolist()) for name, values in arrays.items()}


def _backing_of(saved: archive.Saved, memory: str | int | None) -> Backing | None:
    return Backing(saved.path, saved.folder, memory) if saved.path else None


def _kind_of(backing: Backing) -> str:
    """The class for a model of the library's. None has phrases, GloVe, or vectors alone."""
    settings: Settings = backing.snapshot.settings
    if settings.phrases or settings.method == "glove" or not backing.snapshot.generation["tokens"]:
        return ""
    if settings.has_documents:
        return "Doc2Vec"
    return "FastText" if settings.subwords else "Word2Vec"


def _as_json(attributes: dict[str, Any]) -> dict[str, Any]:
    plain = {}
    for name, value in attributes.items():
        try:
            plain[name] = json.loads(json.dumps(value, default=np.generic.item))
        except (TypeError, ValueError):
            notices.warn(f"{name} is not saved, as JSON cannot hold it")
    return plain


def _other_keys() -> UnsupportedError:
    return UnsupportedError(
        "this model's keys were changed or replaced by hand, so it cannot be trained or saved; "
        "model.wv.save saves them. To train new keys, call build_vocab(..., update=True), and then "
        "assign their vectors, as in model.wv[key] = vector"
    )
