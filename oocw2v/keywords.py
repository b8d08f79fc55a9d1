"""Options as a Python function's `**options`: how they are listed, and an unknown one refused."""

import difflib
import inspect
import textwrap
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from oocw2v.base import peers
from oocw2v.base.values import SWITCH
from oocw2v.errors import InputTypeError
from oocw2v.options import flag, options_in

Function = TypeVar("Function", bound=Callable[..., Any])


def refuse_unknown(options: Mapping[str, Any], group: type) -> None:
    known = options_in(group)
    unknown = [name for name in options if name not in known]
    if not unknown:
        return
    flags = {flag(name): option.kind is not SWITCH for name, option in known.items()}
    flags |= {flag(f"no_{name}"): False for name in known if not flags[flag(name)]}
    hints = []
    for name in unknown:
        value = options[name]
        typed = str(int(value) if isinstance(value, bool) else value) if _is_short(value) else None
        ours = peers.ours(name, typed, flags)
        if ours:
            hints.append(f"for {name}={value!r} use {ours}" if typed else f"for {name} use {ours}")
        elif not hints:
            close = difflib.get_close_matches(name, known, 1)
            hints = [
                f"did you mean {close[0]}?" if close else f"the options are {', '.join(known)}"
            ]
    raise InputTypeError(f"there is no option {unknown[0]!r} here; {'; '.join(hints)}")


def _is_short(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and len(value) <= 40)


def listing(group: type, *, defaults: bool) -> Callable[[Function], Function]:
    """Spell out a function's `**options` for `help`, and for notebooks that complete names."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        lines = []
        for name, option in options_in(group).items():
            hint = typing.get_args(group.__annotations__[name])[0]
            keyword = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, keyword, default=None, annotation=hint))
            usual = option.otherwise or option.default
            shown = f" Default: {usual}." if defaults and usual else ""
            lines.append(f"{name}: {option.help}{shown}")
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        listed = textwrap.indent("\n".join(lines), "    ")
        function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:\n{listed}"
        return function

    return decorate
