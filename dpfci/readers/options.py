"""The user's reading options are checked here, each into a form that cannot change."""

from __future__ import annotations

import codecs
import itertools
import math
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import Any

from dpfci.errors import InputError
from dpfci.readers.schema import EXAMPLES, ROLES, Groups, Missing, Names, Schema, Window

TABLE_FORMATS = ("csv", "tsv", "parquet", "xlsx", "json", "jsonl", "arff")
CHOICES = {
    "format": (*EXAMPLES, *TABLE_FORMATS),
    "layout": ("long", "lists", "slots", "attributes", "matrix"),
    "duplicates": ("error", "max", "any"),
}
BY_ROW = ("probability", "row_probability", "alternatives")
"""These options take a column, or one value for each row."""
MOST_BINS = 10_000

Cut = int | tuple[float, ...]
"""A cut is a number of bins of equal counts, or their edges. False makes each value an item."""

_NO_LEVEL = re.compile(r"(Unnamed: [0-9]+_level_[0-9]+)?")
_SECONDS = {"ms": 1e-3, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {"d": 86400, "day": 86400, "w": 7 * 86400, "week": 7 * 86400}


@dataclass(frozen=True, eq=False)
class PerRow:
    """This holds values in place of a column's name: one for each row, or the checked records."""

    values: Any


@dataclass(frozen=True)
class ReadOptions:
    """What is None or empty is inferred from the data. An option that names columns is a tuple of them."""

    format: str | None = None
    layout: str | None = None
    header: bool | None = None
    sheet: str | None = None
    encoding: str | None = None
    missing: Missing = None
    per_file: bool | None = None
    transaction: Names = ()
    item: Names = ()
    probability: Any = ()
    row_probability: Any = ()
    alternatives: Any = ()
    """True stands for the rows' own ids, and False for independent rows."""
    exclusive: Groups | bool | None = None
    bins: int | tuple[tuple[Any, Cut], ...] | None = None
    errors: tuple[tuple[Any, float | Names], ...] = ()
    quantity: Any = ()
    """True stands for a matrix of amounts, and False for no column of amounts."""
    window: Window | None = None
    context: Names = ()
    total: int | None = None
    links: Names = ()
    truth: PerRow | None = None
    ignore: Names = ()
    """These are columns and items."""
    duplicates: str | None = None
    by: Names = ()
    """A contrast takes these columns: first that of the groups or the outcome, then strata and blocks."""
    outcome: Names = ()
    """This one of them holds numbers."""
    may_have_blocks: bool = False
    """The user has not said whether the transactions depend on one another."""
    stored: Schema | None = None
    """This is how a result's own data was read. Other data may then lack the items that options name."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> ReadOptions:
        if unknown := options.keys() - OPTIONS:
            raise InputError(f"{min(unknown)!r} is not a reading option: they are {', '.join(OPTIONS)}")
        given = {name: _CHECKS[name](name, value) for name, value in options.items() if value is not None}
        paired, items = given.get("probability"), given.get("item", ())
        if isinstance(paired, PerRow) and isinstance(paired.values, list) and items:
            names = all(isinstance(name, str) for name in paired.values) or (
                len(items) > 1 and all(isinstance(name, int | tuple) for name in paired.values)
            )
            given["probability"] = _columns("probability", paired.values) if names else paired
        if "links" in given and ("alternatives" in given or "transaction" in given):
            raise InputError(
                "with `links`, the first id names the record: leave out `alternatives` and `transaction`"
            )
        return cls(**given)

    @property
    def given(self) -> dict[str, Any]:
        """Return the options that are not at their defaults."""
        own = ((name, getattr(self, name)) for name in (*OPTIONS, "by"))
        return {
            name: value for name, value in own if value is not None and (value != () or name == "missing")
        }

    def following(self, advice: Mapping[str, Any]) -> ReadOptions:
        """Return these options with further ones. Lists of names and of bins are joined."""
        changes = ReadOptions.of(advice).given
        for name in changes.keys() & {"ignore", "bins", "missing"}:
            if isinstance(old := getattr(self, name), tuple) and isinstance(changes[name], tuple):
                changes[name] = tuple(dict.fromkeys(old + changes[name]))
        return replace(self, **changes)

    def allow_only(self, source: str, *allowed: str) -> None:
        """Refuse the options that mean nothing for a source with no named columns."""
        for name, value in self.given.items():
            nameless = (value is False and name != "header") or (name in BY_ROW and type(value) is not tuple)
            if not (nameless or name in (*allowed, "exclusive", "ignore", "duplicates", "total", "by")):
                raise InputError(f"{source}: `{name}` is for tables with named columns")

    @property
    def goes_by_row(self) -> bool:
        return any(isinstance(getattr(self, name), PerRow) for name in BY_ROW)

    @property
    def cuts(self) -> dict[Any, Cut | None]:
        """Return the columns that `bins` or `errors` names, each with its cut if it has one."""
        cut = self.bins if isinstance(self.bins, tuple) else ()
        return {name: None for name, _ in self.errors} | dict(cut)

    @property
    def named_columns(self) -> list[Any]:
        """Return the columns to which the user gave a role."""
        roles = [own for name in ROLES if isinstance(own := getattr(self, name), tuple)]
        return [*itertools.chain(*roles), *self.cuts, *(self.window or ())[:1]]

    @property
    def shapes_table(self) -> bool:
        return bool(self.layout or self.named_columns or self.quantity or self.bins or self.per_file)


_INTERNAL = ("by", "outcome", "may_have_blocks", "stored")
OPTIONS = tuple(field.name for field in fields(ReadOptions) if field.name not in _INTERNAL)


def column_name(name: Any) -> str | int:
    """Return the name by which a frame's column is known. The levels `(name, value)` give `name=value`."""
    if isinstance(name, tuple):
        return "=".join(level for level in map(str, name) if not _NO_LEVEL.fullmatch(level))
    return name if isinstance(name, str) else int(name) if isinstance(name, numbers.Integral) else str(name)


def per_row(value: Any) -> Any:
    if value is None or isinstance(value, bool | PerRow):
        return value
    return PerRow(list(value) if isinstance(value, Iterator) else value)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _is_number(value: Any, kind: type = numbers.Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _require(holds: Any, option: str, wanted: str, value: Any) -> Any:
    if not holds:
        raise InputError(f"`{option}` must be {wanted}, not {value!r:.60}")
    return value


def _choice(option: str, value: Any) -> Any:
    choices = CHOICES[option]
    is_known = isinstance(value, str) and value in choices
    return _require(is_known, option, f"one of {', '.join(choices)}", value)


def _encoding(option: str, value: Any) -> str:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError):
        _require(False, option, "the name of an encoding, such as 'cp1252'", value)
    return codecs.lookup(value).name.removesuffix("-sig")


def _columns(option: str, value: Any) -> Names:
    names = list(value) if _is_list(value) else [value]
    for name in names:
        _require(isinstance(name, str | numbers.Real | tuple), option, "a column's name", name)
    return tuple(map(column_name, names))


def _column_or_values(option: str, value: Any) -> Any:
    """A tuple of strings is the name of a column of two levels."""
    levels = isinstance(value, tuple) and option != "alternatives" and str in set(map(type, value))
    if levels or isinstance(value, str) or _is_number(value, numbers.Integral):
        return (column_name(value),)
    return per_row(value)


def _missing(option: str, value: Any) -> Missing:
    if isinstance(value, bool):
        return None if value else False
    marks = list(value) if _is_list(value) else [value]
    fits = all(isinstance(mark, str) or _is_number(mark) for mark in marks)
    _require(fits, option, "False or a list of spellings, such as ['-999']", value)
    return tuple(str(mark).strip() for mark in marks)


def _window(option: str, value: Any) -> Window:
    wanted = "one column and a size, such as {'start': 60} or, in ms, s, min, h, D or W, {'time': '5min'}"
    ((name, size),) = _require(isinstance(value, Mapping) and len(value) == 1, option, wanted, value).items()
    of_time = isinstance(size, str | timedelta)
    if isinstance(size, timedelta):
        size = size.total_seconds()
    elif of_time and (match := re.fullmatch(r"([0-9]*\.?[0-9]+)? ?(ms|[a-z]+?)s?", size.strip().lower())):
        size = float(match[1] or 1) * _SECONDS.get(match[2], 0)
    _require(_is_number(size) and 1e-6 <= size < 1e12, option, wanted, value)
    return Window(column_name(name), float(size), of_time)


def _groups(option: str, value: Any) -> Groups | bool:
    """A flat list of labels is one group."""
    if isinstance(value, bool):
        return value
    wanted = "True, False or groups of labels, such as [['cat', 'dog']]"
    value = list(_require(_is_list(value), option, wanted, value))
    groups = list(map(list, value)) if all(map(_is_list, value)) else [value]
    for group in groups:
        _require(all(isinstance(label, str | numbers.Integral) for label in group), option, wanted, value)
        if len(set(group)) < 2:
            raise InputError(f"a group of `exclusive` needs two labels or more, not {group}")
    return tuple(tuple(map(column_name, group)) for group in groups)


def _bins(option: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return tuple((column_name(name), _cut(cut, f" for {name!r}")) for name, cut in value.items())
    if _is_list(value):
        raise InputError("`bins` gives edges by column, as in {'speed': [0, 30, 60]}")
    return _cut(value, "")


def _cut(value: Any, column: str) -> Cut:
    if value is False or (_is_number(value, numbers.Integral) and 2 <= value <= MOST_BINS):
        return value and int(value)
    if not _is_list(value):
        raise InputError(
            f"`bins`{column} must be a number from 2 to {MOST_BINS:,} or edges, not {value!r:.60}"
        )
    edges = list(value)
    are_numbers = all(isinstance(edge, numbers.Real) and not math.isnan(edge) for edge in edges)
    rise = are_numbers and all(low < high for low, high in itertools.pairwise(edges))
    if not (rise and 0 < len(edges) <= MOST_BINS):
        raise InputError(f"`bins`{column} must have edges that are rising numbers, not {edges!r:.60}")
    return tuple(float(edge) for edge in edges if math.isfinite(edge))


def _errors(option: str, value: Any) -> tuple[tuple[Any, float | Names], ...]:
    def deviation(name: Any, given: Any) -> float | Names:
        if isinstance(given, str | tuple):
            return (column_name(given),)
        if _is_number(given) and 0 <= given < math.inf:
            return float(given)
        raise InputError(f"`errors` for {name!r} must be a number from 0 up or a column, not {given!r:.60}")

    _require(isinstance(value, Mapping), option, "standard deviations by column, as in {'speed': 2}", value)
    return tuple((column_name(name), deviation(name, given)) for name, given in value.items())


def _switch(option: str, value: Any) -> Any:
    return _require(isinstance(value, bool), option, "True or False", value)


def _links(option: str, value: Any) -> Names:
    names = _columns(option, value)
    _require(
        len(set(names)) == len(names) == 2, option, "two columns of ids, such as ['id_l', 'id_r']", value
    )
    return names


def _total(option: str, value: Any) -> int:
    is_count = _is_number(value, numbers.Integral) and value > 0
    return int(_require(is_count, option, "a count from 1 up", value))


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(CHOICES, _choice),
    **dict.fromkeys(("header", "per_file"), _switch),
    **dict.fromkeys(("transaction", "context", "ignore"), _columns),
    **dict.fromkeys(BY_ROW, _column_or_values),
    "item": lambda option, value: _columns(option, [value] if isinstance(value, tuple) else value),
    "quantity": lambda option, value: value if isinstance(value, bool) else _columns(option, [value]),
    "sheet": lambda _, value: str(value),
    "encoding": _encoding,
    "missing": _missing,
    "exclusive": _groups,
    "bins": _bins,
    "errors": _errors,
    "window": _window,
    "total": _total,
    "links": _links,
    "truth": lambda _, value: value if isinstance(value, PerRow) else PerRow(value),
}
