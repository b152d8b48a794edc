"""Type checks for the public API, so that a wrong argument is named at once and does not fail deep inside a job."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import wraps
from numbers import Integral, Real
from os import PathLike
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from mtkit.errors import DataError, UsageError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

# NumPy's numbers count as numbers, and any iterable can replace a list.
_ACCEPTED: dict[Any, type] = {int: Integral, float: Real, Sequence: Iterable, Collection: Iterable, tuple: Iterable}
_DESCRIPTIONS: dict[Any, str] = {
    str: "a string",
    bool: "True or False",
    Integral: "a whole number",
    Real: "a number",
    PathLike: "a path",
    Iterable: "an iterable",
    Mapping: "a dict",
    Callable: "a function",
}


def type_checked(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Check each argument against its annotation. The items of a container are not checked."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*positional: Parameters.args, **named: Parameters.kwargs) -> Returned:
        for name, value in signature.bind(*positional, **named).arguments.items():
            parameter = signature.parameters[name]
            if parameter.annotation is not parameter.empty:
                for item in value if parameter.kind == parameter.VAR_POSITIONAL else [value]:
                    check_type(name, item, parameter.annotation)
        return function(*positional, **named)

    return checked


def check_type(name: str, value: object, annotation: Any) -> None:
    classes = _classes(annotation)
    if not isinstance(value, tuple(classes)):
        expected = dict.fromkeys(_DESCRIPTIONS.get(one, f"a {one.__name__}") for one in classes if one is not NoneType)
        raise UsageError(f"`{name}` must be {' or '.join(expected)}, not {type(value).__name__}")


def _classes(annotation: Any) -> list[type]:
    generic = get_origin(annotation)
    if generic in (Union, UnionType):
        return [one for member in get_args(annotation) for one in _classes(member)]
    if generic is Literal:
        return [type(value) for value in get_args(annotation)]
    return [_ACCEPTED.get(generic or annotation, generic or annotation)]


def only_strings(lines: Iterable[str], argument: str, advice: str = "") -> list[str]:
    """The lines as a list. `advice` ends the error for one that is not a string."""
    listed = list(lines)
    for number, line in enumerate(listed, 1):
        if not isinstance(line, str):
            raise DataError(
                f"{argument}, line {number:,}: expected a string, not {type(line).__name__}; "
                f"pass one string for each line{advice}"
            )
    return listed
