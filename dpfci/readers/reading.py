"""The options that say how to read a source, and the usual names of columns."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from dpfci.errors import InputError
from dpfci.readers import option_values
from dpfci.readers.option_values import Cut, Groups, PerRow

TABLE_FORMATS = ("csv", "tsv", "parquet", "xlsx", "json", "jsonl", "arff")
FORMATS = ("dpfci", "fimi", "spmf", "peterson", "numbered", "pami", "trailing", "basket", *TABLE_FORMATS)
LAYOUTS = ("long", "lists", "slots", "attributes", "matrix")
DUPLICATES = ("error", "max", "any")

IDS = frozenset({"tid", "id", "transactionid", "transid", "basketid", "orderid", "imageid", "rowid"})
GROUPS = frozenset(
    {"transaction", "basket", "order", "invoice", "invoiceno", "image", "session", "sessionid"}
)
"""Names of a transaction's column only beside a column of items: elsewhere they may be attributes."""
ITEMS = frozenset({"item", "label", "itemid", "itemname"})
LISTS = frozenset({"items", "itemset", "itemlist", "labels", "tags", "products"})
LISTS_OR_IDS = frozenset({"transaction", "transactions", "basket"})
PROBABILITIES = frozenset(
    {"prob", "probability", "probabilities", "probs", "proba", "score", "scores", "confidence", "conf"}
)
ITEM_PROBABILITIES = frozenset({"itemprob", "itemprobability"})
ROW_PROBABILITIES = frozenset({"rowprob", "rowprobability", "transactionprob", "transactionprobability"})
RESULT_COLUMNS = frozenset({"itemset", "count", "expected_support"})
"""Those that every result has."""
USUAL = IDS | GROUPS | ITEMS | LISTS | LISTS_OR_IDS | PROBABILITIES | ITEM_PROBABILITIES | ROW_PROBABILITIES


@functools.lru_cache(1 << 17, typed=True)
def plain(name: Any) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def check_choice(option: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{option}` must be one of {', '.join(choices)}, not {value!r}")


class Dialect(NamedTuple):
    """A text form, and how a file spells it."""

    form: str
    recognised: bool = False
    """The user did not name it, so a line that might be in another form does not fit."""
    tabs: bool = False
    """Only tabs part the items."""
    totals: bool = False
    marked: bool = False
    """Any line that starts with `#`, `%` or `@` is a comment, as in SPMF's files."""
    numbered: bool = False
    """A line's first word is its id."""
    weighted: bool = False
    """A line of items with probabilities ends in its own, as in `a:0.8 b:0.5 : 0.9`."""


class Heading(NamedTuple):
    """The header of a delimited file."""

    text: bytes
    """Its lines; empty if there are none."""
    names: tuple[str, ...]
    known: int
    """Its usual names."""
    ragged: bool
    """Rows may be short."""


class ListStyle(NamedTuple):
    """How a cell of text lists its items."""

    bracketed: bool = False
    quoted: bool = False
    separator: str = " "
    """Empty for any white space."""


@dataclass(frozen=True)
class Settled:
    """The choices that a reader made from the data, and that no option spells."""

    uncertain_items: bool = False
    integer_labels: bool = False
    dialect: Dialect | None = None
    item_names: tuple[tuple[str, str], ...] = ()
    delimiter: str | None = None
    heading: Heading | None = None
    columns: tuple[Any, ...] = ()
    sorts: tuple[tuple[Any, str], ...] = ()
    """Of the columns that give items in the layouts `attributes` and `matrix`."""
    list_style: ListStyle | None = None
    thousands: tuple[tuple[Any, str], ...] = ()
    """For the columns of amounts that have commas, the mark between thousands."""
    margins: bool = False
    """A first or last row that looks like units or totals is refused."""


@dataclass(frozen=True)
class Reading:
    """What is None is recognised from the data. Columns go by their names.

    A reader hands back the *explicit* reading that it came to, which has `settled`. Under that, nothing is
    recognised, so any slice of the source gives its rows as the whole did, or is refused.
    """

    format: str | None = None
    layout: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    transaction: tuple[Any, ...] = ()
    item: Any = None
    probability: Any = None
    row_probability: Any = None
    alternatives: Any = None
    """The column of the records' ids; True for the rows' own ids; False for independent rows."""
    exclusive: Groups | bool | None = None
    bins: int | tuple[tuple[Any, Cut], ...] | None = None
    errors: tuple[tuple[Any, float | str], ...] = ()
    quantity: Any = None
    """A column; True for a matrix of amounts; False to take no column as amounts."""
    ignore: tuple[Any, ...] = ()
    """Columns and items."""
    duplicates: str = "error"
    by: Any = None
    """For a contrast, the column of the records' groups."""
    settled: Settled | None = None
    partial: bool = False
    """The source is a part of the data, read on one thread. Its rows come as they are, with no item ignored,
    no rivals set and no names for the items, since all that depends on the other parts."""

    @classmethod
    def of(cls, options: dict[str, Any]) -> Reading:
        if unknown := options.keys() - OPTIONS:
            raise InputError(f"{min(unknown)!r} is not a reading option: they are {', '.join(OPTIONS)}")
        given = {name: value for name, value in options.items() if value is not None}
        for option, choices in (("format", FORMATS), ("layout", LAYOUTS), ("duplicates", DUPLICATES)):
            if option in given:
                check_choice(option, given[option], choices)
        if not isinstance(given.get("header", True), bool):
            raise InputError(f"`header` must be True or False, not {given['header']!r:.60}")
        return cls(
            **{name: _FORMS[name](value) if name in _FORMS else value for name, value in given.items()}
        )

    def following(self, advice: dict[str, Any]) -> Reading:
        """With further options. Those to ignore join the ones that are ignored already."""
        further = Reading.of(advice)
        changes = {name: getattr(further, name) for name in advice}
        changes["ignore"] = tuple(dict.fromkeys((*self.ignore, *further.ignore)))
        return replace(self, **changes)

    def allow_only(self, source: str, *options: str) -> None:
        """Refuse the options that mean nothing for a source with no named columns."""
        for name in OPTIONS:
            value = getattr(self, name)
            absent = value is None or value == () or (value is False and name != "header")
            nameless = name in BY_ROW and isinstance(value, PerRow | bool)
            if not (absent or nameless or name in (*options, "exclusive", "ignore", "duplicates")):
                raise InputError(f"{source}: `{name}` is for tables with named columns")

    @property
    def has_versions(self) -> bool:
        return self.alternatives is not None and self.alternatives is not False

    @property
    def measured_columns(self) -> list[Any]:
        cut = self.bins if isinstance(self.bins, tuple) else ()
        return list(dict.fromkeys(name for name, _ in (*cut, *self.errors)))

    @property
    def named_columns(self) -> list[Any]:
        """Those to which the user gave a role."""
        roles = (
            *self.transaction,
            self.item,
            self.quantity,
            self.by,
            *(getattr(self, name) for name in BY_ROW),
        )
        named = [name for name in roles if name is not None and not isinstance(name, bool | PerRow)]
        return named + self.measured_columns

    @property
    def shapes_table(self) -> bool:
        return bool(self.layout or self.named_columns or self.quantity or self.bins)

    def known_names(self, names: Iterable[str]) -> int:
        """How many different names are usual ones, or the user's. One to ignore may as well be an item."""
        found = set(map(plain, names)) - {""}
        known = found & (USUAL | {plain(str(name)) for name in self.named_columns})
        return len(known) and len(known | (found & {plain(str(name)) for name in self.ignore}))


OPTIONS = tuple(field.name for field in fields(Reading) if field.name not in ("by", "settled", "partial"))
BY_ROW = ("probability", "row_probability", "alternatives")
"""The options that take a column, or one value for each row."""
_FORMS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("transaction", "ignore"), option_values.several),
    **dict.fromkeys(BY_ROW, option_values.name_or_values),
    "exclusive": option_values.groups,
    "bins": option_values.cuts,
    "errors": option_values.deviations,
}
