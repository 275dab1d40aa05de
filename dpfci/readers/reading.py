"""The options that say how to read a source, and the usual names of columns."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from dpfci.errors import InputError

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


@functools.lru_cache(1 << 14, typed=True)
def plain(name: Any) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def column_name(name: Any) -> str | int:
    """A frame's name for a column, as the readers know it. The levels `(name, value)` give `name=value`."""
    if isinstance(name, tuple):
        return "=".join(str(level) for level in name if level != "")
    return name if isinstance(name, str | int) else str(name)


def check_choice(option: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{option}` must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Reading:
    """What is None is recognised from the data. Columns go by their names."""

    format: str | None = None
    layout: str | None = None
    header: bool | None = None
    sheet: str | int | None = None
    transaction: tuple[Any, ...] = ()
    item: Any = None
    probability: Any = None
    row_probability: Any = None
    quantity: Any = None
    """A column; True for a matrix of amounts; False to take no column as amounts."""
    ignore: tuple[Any, ...] = ()
    """Columns and items."""
    duplicates: str = "error"

    @classmethod
    def of(cls, options: dict[str, Any]) -> Reading:
        known = [field.name for field in fields(cls)]
        if unknown := options.keys() - known:
            raise InputError(f"{min(unknown)!r} is not a reading option: they are {', '.join(known)}")
        given = {name: value for name, value in options.items() if value is not None}
        for option, choices in (("format", FORMATS), ("layout", LAYOUTS), ("duplicates", DUPLICATES)):
            if option in given:
                check_choice(option, given[option], choices)
        if not isinstance(given.get("header", True), bool):
            raise InputError(f"`header` must be True or False, not {given['header']!r:.60}")
        for option in given.keys() & {"transaction", "ignore"}:
            given[option] = _several(given[option])
        return cls(**given)

    def following(self, advice: dict[str, Any]) -> Reading:
        """With further options. Those to ignore join the ones that are ignored already."""
        changes = dict(advice)
        changes["ignore"] = tuple(dict.fromkeys((*self.ignore, *advice.get("ignore", ()))))
        changes["transaction"] = _several(advice.get("transaction", self.transaction))
        return replace(self, **changes)

    def allow_only(self, source: str, *options: str) -> None:
        """Refuse the options that mean nothing for a source with no named columns."""
        for field in fields(self):
            value = getattr(self, field.name)
            absent = value is None or (isinstance(value, tuple) and not value)
            if not absent and field.name not in (*options, "ignore", "duplicates"):
                raise InputError(f"{source}: `{field.name}` is for tables with named columns")

    @property
    def named_columns(self) -> list[Any]:
        """Those to which the user gave a role."""
        roles = (*self.transaction, self.item, self.probability, self.row_probability, self.quantity)
        return [name for name in roles if name is not None and not isinstance(name, bool)]

    @property
    def shapes_table(self) -> bool:
        return bool(self.layout or self.named_columns or self.quantity)

    def known_names(self, names: Iterable[str]) -> int:
        """How many different names are usual ones, or the user's. One to ignore may as well be an item."""
        found = set(map(plain, names)) - {""}
        known = found & (USUAL | {plain(str(name)) for name in self.named_columns})
        return len(known) and len(known | (found & {plain(str(name)) for name in self.ignore}))


def _several(names: Any) -> tuple[Any, ...]:
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
