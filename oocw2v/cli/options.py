"""The options that commands share. One that is left out reaches the library as None."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from oocw2v.options import METHODS, TOKENIZERS, Settings, flag

Command = TypeVar("Command", bound=Callable[..., None])

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="The model directory.")]
CorpusPaths = Annotated[
    list[str],
    typer.Argument(metavar="CORPUS...", help="Files, folders, patterns, or - for standard input."),
]
Memory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", help="Peak RAM, such as 512M.  [default: half of what is available]"
    ),
]
Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the first N rows.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

_OPTIONS: dict[str, tuple[type, str, str]] = {
    "method": (str, "|".join(METHODS), "The training method."),
    "dim": (int, "N", "Floats in a vector."),
    "window": (int, "N", "The furthest context, on each side."),
    "negative": (int, "N", "Noise words for each window."),
    "min_count": (int, "N", "Occurrences that earn a key its vector."),
    "max_vocab": (int, "N", "Keep only the N most frequent keys."),
    "epochs": (int, "N", "Passes over the data."),
    "sample": (float, "X", "Thin out keys more frequent than this; 0 keeps all."),
    "ns_exponent": (float, "X", "The power of the counts that noise is drawn by."),
    "x_max": (float, "X", "GloVe: the count from which a cell has its full weight."),
    "lr": (float, "X", "The learning rate at the start."),
    "min_lr": (float, "X", "The learning rate at the end."),
    "seed": (int, "N", "The seed of every random draw."),
    "tokenizer": (str, "|".join(TOKENIZERS), "whitespace keeps keys verbatim."),
    "field": (str, "NAME", "The text's column in JSON, CSV or Parquet.  [default: detected]"),
    "encoding": (str, "NAME", "Such as cp1252.  [default: UTF-8, -16 or -32, detected]"),
    "sample_docs": (float, "FRACTION", "Read only this share of the lines or records."),
    "stratify": (bool, "", "Give each file exactly its share of that sample."),
    "replay": (float, "RATIO", "Old text mixed in for each token of new; 0 turns it off."),
    "replay_store": (str, "SIZE", "The most old text that the model keeps for updates."),
    "freeze_old": (bool, "", "Train only the new keys."),
    "memory": (str, "SIZE", "Peak RAM, such as 512M.  [default: half of what is available]"),
    "device_memory": (str, "SIZE", "Peak GPU memory.  [default: what is free]"),
    "threads": (int, "N", "[default: the CPUs that this process may use]"),
    "backend": (str, "NAME", "auto, numba, cupy, numpy or a plugin.  [default: auto]"),
    "max_time": (str, "TIME", "Stop at a checkpoint within this time, such as 3h45m."),
    "checkpoint_every": (str, "TIME", "[default: 5m]"),
    "cluster": (str, "ADDRESS", "A Dask scheduler whose workers do the work."),
    "scratch": (str, "DIR", "A fast local folder for the rows in transit."),
}
LEARNING = (
    "negative",
    "min_count",
    "max_vocab",
    "epochs",
    "sample",
    "ns_exponent",
    "x_max",
    "lr",
    "min_lr",
    "seed",
)
READING = ("field", "encoding", "sample_docs", "stratify")
RESOURCES = (
    "memory",
    "device_memory",
    "threads",
    "backend",
    "max_time",
    "checkpoint_every",
    "cluster",
    "scratch",
)


def _default(name: str) -> str:
    if not (usual := getattr(Settings, name, None)):
        return ""
    others = {method: getattr(Settings.chosen({"method": method}), name) for method in METHODS}
    shown = [f"{method} {value}" for method, value in others.items() if value != usual]
    if name == "replay_store":
        return f"{usual >> 20}M"
    return "; ".join([str(usual), *shown * (name != "method")])


def taking(*names: str, defaults: bool = True) -> Callable[[Command], Command]:
    """Give a command these options, which it receives as `**options`."""

    def parameter(name: str) -> inspect.Parameter:
        kind, metavar, text = _OPTIONS[name]
        default = _default(name)
        if default and (defaults or name == "replay"):
            text += f"  [default: {default}]"
        option = typer.Option(flag(name), metavar=metavar or None, help=text, show_default=False)
        annotation: Any = Annotated[kind | None, option]
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )

    def decorate(command: Command) -> Command:
        own = [*inspect.signature(command).parameters.values()][:-1]
        parameters = [*own, *map(parameter, names)]
        vars(command)["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate
