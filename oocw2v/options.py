"""Every option, once. Settings decide the vectors and are stored; resources only do the work.

To add one, give it an entry in a group below. The flag, its help, the check, the Python
signatures and the stored settings all follow from that entry. None always means "not given".
"""

import math
import os
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self, TypedDict

from oocw2v.base import system
from oocw2v.base.values import (
    ENCODING,
    FOLDER,
    LENGTHS,
    NAME,
    SIZE,
    SWITCH,
    TIME,
    Kind,
    choice,
    number,
    verbatim,
    whole,
)
from oocw2v.errors import SettingsError

TOKENIZERS = ("words", "whitespace", "chars")
CUSTOM = "custom"  # stored for a tokeniser that is a Python function


@dataclass(frozen=True)
class Option:
    help: str
    kind: Kind
    default: Any = None  # as a user would give it; a method may have its own
    otherwise: str = ""  # what happens without it, where there is no default to show
    # What an update that is not given this setting uses: the first training's value, which is
    # "fixed" if no other is allowed; or, if it was about that corpus alone, the default.
    update: Literal["inherits", "fixed", "forgets"] = "inherits"
    is_stored: bool = True  # False for what a finished model has no use for
    is_flag: bool = True  # False for what only Python takes


class Files(TypedDict, total=False):
    """How to find the text or the events in a file."""

    format: Annotated[
        str | None,
        Option(
            "How to read the files; baskets is CSV with a key in each cell.",
            choice("text", "csv", "jsonl", "baskets"),
            otherwise="detected",
            update="forgets",
            is_stored=False,
        ),
    ]
    field: Annotated[
        str | int | None,
        Option(
            "The column of the text, or of a log's items, in JSON, CSV or Parquet.",
            NAME,
            otherwise="detected",
        ),
    ]
    session_field: Annotated[
        str | int | None,
        Option("Read a log, one event to a row: the column of the user or session.", NAME),
    ]
    time_field: Annotated[
        str | int | None,
        Option("The column that orders a session's events.", NAME, otherwise="the files' order"),
    ]
    session_gap: Annotated[
        str | float | None,
        Option("A longer pause than this, such as 30m, starts a new session.", TIME),
    ]
    date_order: Annotated[
        str | None,
        Option(
            "How to read 01/02/24.", choice("dmy", "mdy", "ymd"), otherwise="as other dates show"
        ),
    ]
    encoding: Annotated[
        str | None,
        Option(
            "Such as cp1252.", ENCODING, otherwise="UTF-8, -16 or -32, detected", update="forgets"
        ),
    ]


class Reading(Files, total=False):
    """How a corpus becomes tokens."""

    tokenizer: Annotated[
        str | Callable[[str], Iterable[Any]] | None,
        Option(
            "whitespace keeps keys verbatim.",
            choice(*TOKENIZERS, for_function=CUSTOM),
            "words",
            update="fixed",
        ),
    ]
    sample_docs: Annotated[
        float | None,
        Option(
            "Read only this share of the lines or records.",
            number(1e-9, 1, "FRACTION"),
            1.0,
            update="forgets",
        ),
    ]
    stratify: Annotated[
        bool | None,
        Option("Give each file exactly its share of that sample.", SWITCH, False, update="forgets"),
    ]
    seed: Annotated[int | None, Option("The seed of every random draw.", whole(), 1)]


class Sampling(Reading, total=False):
    """How tokens become examples."""

    window: Annotated[
        int | None, Option("The furthest context, on each side.", whole(1, 1000), 5, update="fixed")
    ]
    negative: Annotated[int | None, Option("Noise words for each window.", whole(0, 1000), 5)]
    sample: Annotated[
        float | None, Option("Thin out keys more frequent than this; 0 keeps all.", number(0), 1e-3)
    ]
    ns_exponent: Annotated[
        float | None, Option("The power of the counts that noise is drawn by.", number(-4, 4), 0.75)
    ]


class Documents(TypedDict, total=False):
    """What a document is, and its key, for doc2vec and `embed`."""

    document: Annotated[
        str | None,
        Option(
            "What a document is in plain text; a folder needs it.",
            choice("line", "file"),
            otherwise="line",
        ),
    ]
    id_field: Annotated[
        str | int | None,
        Option("The field with each document's key.", NAME, otherwise="path, or path:line"),
    ]


class Learning(Documents, total=False):
    """What is learnt from the examples, and how."""

    method: Annotated[str | None, Option("The training method.", NAME, "skipgram", update="fixed")]
    dim: Annotated[int | None, Option("Floats in a vector.", whole(1, 16384), 100, update="fixed")]
    fixed_windows: Annotated[
        bool | None, Option("Never shrink a window at random.", SWITCH, False, is_flag=False)
    ]
    min_count: Annotated[int | None, Option("Occurrences that earn a key its vector.", whole(0), 5)]
    max_vocab: Annotated[
        int | None, Option("Keep only the N most frequent keys.", whole(1, 2**31 - 1))
    ]
    epochs: Annotated[int | None, Option("Passes over the data.", whole(1, 1_000_000), 5)]
    lr: Annotated[float | None, Option("The learning rate at the start.", number(1e-9, 1e6), 0.04)]
    min_lr: Annotated[float | None, Option("The learning rate at the end.", number(0, 1e6), 1e-4)]
    hs: Annotated[
        bool | None,
        Option(
            "Use hierarchical softmax, and negative sampling only if --negative is given too.",
            SWITCH,
            False,
            update="fixed",
        ),
    ]
    subwords: Annotated[
        tuple[int, int] | str | None,
        Option(
            "Also learn character n-grams of these lengths, such as 3-6.",
            LENGTHS,
            otherwise="none",
            update="fixed",
        ),
    ]
    buckets: Annotated[
        int | None,
        Option("The rows that n-grams are hashed to.", whole(1, 10**8), 2_000_000, update="fixed"),
    ]
    phrases: Annotated[
        int | None,
        Option(
            "Join collocations, as new_york; two passes reach four words.",
            whole(0, 8)._replace(metavar="PASSES"),
            0,
            update="fixed",
        ),
    ]
    phrase_threshold: Annotated[
        float | None,
        Option("The score that a phrase must exceed.", number(-1), otherwise="10; 0.5 for npmi"),
    ]
    phrase_scoring: Annotated[
        str | None,
        Option("How pairs are scored.", choice("default", "npmi"), "default", update="fixed"),
    ]
    x_max: Annotated[
        float | None,
        Option("GloVe: the count from which a cell has its full weight.", number(1e-9), 10.0),
    ]
    replay_store: Annotated[
        str | int | None,
        Option("The most old text that the model keeps for updates.", SIZE, "256M"),
    ]


class Updating(TypedDict, total=False):
    """Settings that matter only to an update."""

    replay: Annotated[
        float | None,
        Option(
            "Old text mixed in for each token of new; 0 turns it off.",
            number(0, 1000, "RATIO"),
            0.25,
        ),
    ]
    freeze_old: Annotated[bool | None, Option("Train only the new keys.", SWITCH, False)]


class SettingOptions(Learning, Sampling, Updating, total=False):
    """Everything that is stored in a model."""


class Hardware(TypedDict, total=False):
    """What a run may use of this machine."""

    memory: Annotated[
        str | int | None,
        Option("Peak RAM, such as 512M.", verbatim("SIZE"), otherwise="half of what is available"),
    ]
    threads: Annotated[
        int | None,
        Option("Threads to work with.", whole(1, 1024), otherwise="one for each usable CPU"),
    ]
    backend: Annotated[str | None, Option("auto, numba, cupy, numpy or a plugin.", NAME, "auto")]
    scratch: Annotated[
        str | os.PathLike[str] | None,
        Option("A fast local folder for the rows in transit.", FOLDER),
    ]


class ResourceOptions(Hardware, total=False):
    """Everything that may differ from one job of a run to the next."""

    device_memory: Annotated[
        str | int | None, Option("Peak GPU memory.", SIZE, otherwise="what is free")
    ]
    max_time: Annotated[
        str | float | None, Option("Stop at a checkpoint within this time, such as 3h45m.", TIME)
    ]
    checkpoint_every: Annotated[
        str | float | None, Option("The most work that a kill may lose.", TIME, "5m")
    ]
    cluster: Annotated[
        Any, Option("A Dask scheduler whose workers do the work.", verbatim("ADDRESS"))
    ]
    progress: Annotated[
        bool | None, Option("Show progress on standard error.", SWITCH, False, is_flag=False)
    ]


class PlanOptions(SettingOptions, Hardware, total=False):
    """What `plan` takes."""

    cluster: Annotated[
        Any, Option("Also price a Dask scheduler's workers, or N machines.", verbatim("ADDRESS|N"))
    ]


class TuneOptions(SettingOptions, Hardware, total=False):
    """What `tune` takes."""

    max_time: Annotated[str | float | None, Option("How long to search.", TIME, "5m")]
    progress: Annotated[bool | None, Option("Show progress on standard error.", SWITCH, False)]


class RunOptions(SettingOptions, ResourceOptions, total=False):
    """What `train` and `update` take."""


# Arguments of single calls, which are checked like options.
_ARGUMENTS = {
    "unknown": choice("skip", "zero"),
    "optimizer": choice("sgd", "adagrad"),
    "topn": whole(0),
    "batch_size": whole(1),
    "max_length": whole(1),
    "shuffle": whole(0, 2**31 - 1),
    "prefetch": whole(0, 1000),
    "--limit": whole(1),
    "--top": whole(1),
    "--recall": number(0.5, 1),
}
# The settings that every release knows. A later one is stored only where it is used, and then
# the generation lists it among its features. This list never grows.
_FORMAT_1 = (
    *("method", "dim", "window", "negative", "min_count", "epochs", "sample", "ns_exponent"),
    *("x_max", "lr", "min_lr", "max_vocab", "seed", "tokenizer", "field", "encoding"),
    *("sample_docs", "stratify", "replay", "replay_store", "freeze_old"),
)


def options_in(group: type) -> dict[str, Option]:
    return {name: typing.get_args(hint)[1] for name, hint in group.__annotations__.items()}


OPTIONS = options_in(RunOptions)


class TextReading(Documents, total=False):
    """How `embed` reads its texts."""

    format: Annotated[str | list[str] | None, OPTIONS["format"]]
    field: Annotated[str | int | None, OPTIONS["field"]]
    encoding: Annotated[str | None, OPTIONS["encoding"]]
    tokenizer: Annotated[str | Callable[[str], Iterable[Any]] | None, OPTIONS["tokenizer"]]


class Pacing(TypedDict, total=False):
    """The resources of long work that needs no back end."""

    threads: Annotated[int | None, OPTIONS["threads"]]
    max_time: Annotated[str | float | None, OPTIONS["max_time"]]
    checkpoint_every: Annotated[str | float | None, OPTIONS["checkpoint_every"]]
    progress: Annotated[bool | None, OPTIONS["progress"]]


class EmbedOptions(TextReading, Pacing, total=False):
    """What `embed` takes."""


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(name: str, value: Any) -> Any:
    """The value as a plain Python one, if the option or argument can take it."""
    if name in OPTIONS:
        return OPTIONS[name].kind.parse(value, flag(name))
    spelt = name if name in _ARGUMENTS else flag(name)
    return _ARGUMENTS[spelt].parse(value, spelt)


def _defaults(group: type) -> dict[str, Any]:
    return {
        name: None if option.default is None else checked(name, option.default)
        for name, option in options_in(group).items()
    }


class _Values:
    """A value for each option of a group, as attributes that never change."""

    DEFAULTS: ClassVar[dict[str, Any]]

    def __init__(self, **values: Any) -> None:
        """`values` have been checked. Any that this version does not know are left out."""
        for name, usual in self.DEFAULTS.items():
            value = values.get(name, usual)
            vars(self)[name] = tuple(value) if isinstance(value, list) else value  # as from JSON

    def __getattr__(self, name: str) -> Any:
        """Reached only for an option that is newer than the pickle that this came from."""
        if name not in self.DEFAULTS:
            raise AttributeError(f"there is no option {name!r}")
        return self.DEFAULTS[name]

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("options cannot be changed in place; use replace()")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def replace(self, **values: Any) -> Self:
        return type(self)(**vars(self) | values)

    def _given(self, options: Mapping[str, Any]) -> dict[str, Any]:
        names = [
            name for name in OPTIONS if name in self.DEFAULTS and options.get(name) is not None
        ]
        return {name: checked(name, options[name]) for name in names}


class Settings(_Values):
    # An inherited field was named for other data, so it is used only where a table has it.
    DEFAULTS = _defaults(SettingOptions) | dict.fromkeys(
        ["field_is_inherited", "id_is_inherited", "log_is_inherited"], False
    )

    @classmethod
    def checked_from(cls, stored: Mapping[str, Any]) -> "Settings":
        """Like `Settings(**stored)`, for JSON that may be damaged."""
        for name in _FORMAT_1:
            if name not in stored:
                raise SettingsError(f"the setting {name} is missing")
        custom = stored["tokenizer"] == CUSTOM
        cls()._given({**stored, "tokenizer": None} if custom else stored)
        return cls(**stored)

    @property
    def has_documents(self) -> bool:
        """Whether the method gives each document a row."""
        return bool(self.method.startswith("doc2vec"))

    def changed(self, options: Mapping[str, Any]) -> "Settings":
        """These settings, with each one that `options` gives."""
        given = self._given(options)
        settings = self.replace(**given)
        if "field" in given:
            settings = settings.replace(field_is_inherited=False)
        if "session_field" in given:
            settings = settings.replace(log_is_inherited=False)
        if "id_field" in given:
            settings = settings.replace(id_is_inherited=False)
        if not settings.negative and not settings.hs:
            raise SettingsError(
                "--negative takes a whole number from 1 to 1000, or 0 for a model that is trained "
                "with --hs"
            )
        settings._check_phrases()
        if settings.min_lr <= settings.lr:
            return settings
        if "min_lr" in given:
            raise SettingsError(f"--min-lr {settings.min_lr} is above --lr {settings.lr}")
        return settings.replace(min_lr=settings.lr)

    def _check_phrases(self) -> None:
        threshold, is_npmi = self.phrase_threshold, self.phrase_scoring == "npmi"
        if not self.phrases and (threshold is not None or is_npmi):
            name = "phrase_scoring" if threshold is None else "phrase_threshold"
            raise SettingsError(f"{flag(name)} needs a model that is trained with --phrases")
        if self.phrases and self.session_field:
            raise SettingsError(
                "--phrases is for text: in a log of events (--session-field) it would join items "
                "into keys that are no item. Leave one of them out"
            )
        if threshold is not None and (threshold > 1 if is_npmi else threshold <= 0):
            allowed = "from -1 to 1" if is_npmi else "above 0"
            raise SettingsError(
                f"--phrase-threshold takes a number {allowed} with --phrase-scoring "
                f"{self.phrase_scoring}, not {threshold:g}"
            )

    def for_new_data(self) -> "Settings":
        """Without the choices that were about the first corpus alone."""
        forgotten = [name for name, option in OPTIONS.items() if option.update == "forgets"]
        usual = {name: self.DEFAULTS[name] for name in forgotten}
        usual["id_is_inherited"] = self.id_field is not None
        usual["log_is_inherited"] = self.session_field is not None
        return self.replace(**usual, field_is_inherited=self.field is not None)

    def for_update(self, options: Mapping[str, Any]) -> "Settings":
        """The settings of one update to a model that was trained with these."""
        settings = self.for_new_data().changed(options)
        for name in settings._unlike(self):
            if OPTIONS[name].update == "fixed":
                raise SettingsError(
                    f"an update cannot change {flag(name)}: the model has {getattr(self, name)}"
                )
        if bool(settings.negative) != bool(self.negative):
            raise SettingsError(
                "an update cannot turn negative sampling on or off: the model has --negative "
                f"{self.negative}"
            )
        return settings

    def differences(self, stored: "Settings") -> list[str]:
        return [
            f"{flag(name)} {getattr(self, name)} (it has {getattr(stored, name)})"
            for name in self._unlike(stored)
        ]

    def features(self) -> list[str]:
        """The settings in use that not every release knows."""
        later = [name for name in self._unlike(Settings()) if name not in _FORMAT_1]
        return [name for name in later if OPTIONS[name].is_stored]

    def stored(self) -> dict[str, Any]:
        """As JSON, from which `Settings(**stored)` makes them again."""
        buckets = ["buckets"] if self.subwords else []  # the vectors depend on even the default
        return {name: getattr(self, name) for name in (*_FORMAT_1, *self.features(), *buckets)}

    def unfinished(self) -> dict[str, Any]:
        """As `stored`, with what a stopped run needs to go on reading."""
        used = {name: value for name, value in vars(self).items() if value != self.DEFAULTS[name]}
        return self.stored() | used

    def _unlike(self, other: "Settings") -> list[str]:
        names = [name for name in self.DEFAULTS if name in OPTIONS]
        return [name for name in names if getattr(self, name) != getattr(other, name)]


class Resources(_Values):
    DEFAULTS = _defaults(ResourceOptions)

    @classmethod
    def chosen(cls, options: Mapping[str, Any]) -> "Resources":
        usual = cls(threads=system.usable_cpus(), max_time=math.inf)
        return usual.replace(**usual._given(options))
