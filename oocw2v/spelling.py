"""Messages are written for the command line. This puts them in Python's words.

What counts as a flag or a command is read from the library's own signatures, so a new one needs
nothing here. Quoted text and the names of a user's files are never changed.
"""

import functools
import inspect
import re
from collections.abc import Callable

from oocw2v import backend, errors, methods, model
from oocw2v.formats.exporting import WRITERS
from oocw2v.model import Model
from oocw2v.options import OPTIONS

_RENAMED = {"import": "load_vectors", "similar": "most_similar", "index": "build_index"}
_FOR_ANY_DIRECTORY = ("info", "verify", "rollback", "clean")  # also one that does not open

# What `repr` makes of a string, which a message may have cut short.
_QUOTED = r"""(?<![\w)\]])b?(?P<quote>['"])(?:\\.|(?!(?P=quote)).)*(?:(?P=quote)|$)"""
_HIDDEN = re.compile(r"\0(\d+)\0")
_COMMAND = re.compile(r"oocw2v (?P<name>[a-z]+)(?P<operands>.*?)(?P<flags>(?: --[a-z-]+)*)")
_FLAG = re.compile(
    r"(?:^|(?<=[\s(]))--(?P<name>[a-z]+(?:-[a-z]+)*)(?=[.,;:)]*(?:\s|$))"
    r"(?: (?P<word>(?!--)[^\s,;()]*[^\s,;().:])(?P<compared>(?= \(it has))?)?"
)
_LITERAL = re.compile(r"-?[\d.]+(e[-+]?\d+)?|True|False|None|[A-Z]+|\0\d+\0")


def in_python(message: str) -> str:
    """`--dim 20` becomes `dim=20`, and `oocw2v resume m` becomes `oocw2v.resume("m")`."""
    hidden: list[str] = []

    def hide(found: re.Match[str]) -> str:
        hidden.append(found[0])
        return f"\0{len(hidden) - 1}\0"

    names = sorted(errors.users_names, key=len, reverse=True)
    text = re.sub("|".join([*map(re.escape, names), _QUOTED, "\0"]), hide, message, flags=re.S)
    parts = re.split("(`[^`]*`)", text)
    text = "".join(_code(part) if part.startswith("`") else _prose(part) for part in parts)
    return _HIDDEN.sub(lambda found: hidden[int(found[1])], text)


def _prose(text: str) -> str:
    text = re.sub(r"\b(the (?:same|first)) command\b", r"\1 call", text)
    return _FLAG.sub(_keyword, text)


def _keyword(flag: re.Match[str]) -> str:
    name, word, known = flag["name"].replace("-", "_"), flag["word"], _parameters()
    rest = f" {word}" if word else ""
    if name not in known:
        if known.get(name.removeprefix("no_")):
            return f"{name.removeprefix('no_')}=False{rest}"
        return flag[0]  # another program's
    if word and (flag["compared"] is not None or _is_value(word)):
        return f"{name}={word}" if _LITERAL.fullmatch(word) else f'{name}="{word}"'
    if known[name]:
        return f"{name}=True{rest}"
    if flag.string.endswith(("with ", "pass ", "check "), 0, flag.start()):
        return f"{name}={rest}"  # without the sign, `field` would read as a plain word
    return f"{name}{rest}"


def _is_value(word: str) -> bool:
    """Whether the word after a flag is its value, or else the sentence going on."""
    return bool(re.search(r"[\dA-Z_]", word)) or word in _choices()


def _code(span: str) -> str:
    command = _COMMAND.fullmatch(span.strip("`"))
    if not command:
        return span
    name = _RENAMED.get(command["name"], command["name"])
    placeholders = re.match(r"( [A-Z]+(?= |$))*", command["operands"])
    assert placeholders
    operands = placeholders[0].lower().split()
    path = command["operands"][placeholders.end() + 1 :]
    if path:
        operands.append(f'"{path}"')
    keywords = [_prose(flag) for flag in command["flags"].split()]
    if name in _functions():
        arguments = ", ".join(operands + keywords)
        return f"`oocw2v.{name}({arguments})`" if arguments else f"`oocw2v.{name}`"
    if not hasattr(Model, name):
        return span
    owner = "model"
    if name in _FOR_ANY_DIRECTORY:
        owner = f"oocw2v.open({operands[0] if operands else 'path'}, lazy=True)"
    return f"`{owner}.{name}({', '.join(operands[1:] + keywords)})`"


def _functions() -> dict[str, Callable[..., object]]:
    found = inspect.getmembers(model, inspect.isfunction)
    return {name: each for name, each in found if each.__module__ == model.__name__}


@functools.cache
def _parameters() -> dict[str, bool]:
    """The name of every parameter, and whether it is a switch."""
    functions = _functions() | dict(inspect.getmembers(Model, inspect.isfunction))
    return {
        name: parameter.annotation in (bool, bool | None)
        for function in functions.values()
        for name, parameter in inspect.signature(function).parameters.items()
    }


@functools.cache
def _choices() -> set[str]:
    listed = (word for option in OPTIONS.values() for word in option.kind.metavar.split("|"))
    return {*listed, *methods.names(), *backend.installed(), *WRITERS, "auto"}
