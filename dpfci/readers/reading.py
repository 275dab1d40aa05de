"""The options that say how to read a source, and the usual names of columns."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from dpfci.errors import InputError

TABLE_FORMATS = ("csv", "tsv", "parquet")
FORMATS = ("dpfci", "fimi", "spmf", "peterson", "pami", "trailing", "basket", *TABLE_FORMATS)
LAYOUTS = ("long", "lists", "attributes", "matrix")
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


def plain(name: Any) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def check_choice(option: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{option}` must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Reading:
    """What is None is recognised from the data. Columns go by their names."""

    format: str | None = None
    layout: str | None = None
    transaction: Any = None
    item: Any = None
    probability: Any = None
    row_probability: Any = None
    ignore: tuple[Any, ...] = ()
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
        ignore = given.get("ignore", ())
        given["ignore"] = (
            tuple(ignore) if isinstance(ignore, Iterable) and not isinstance(ignore, str) else (ignore,)
        )
        return cls(**given)

    @property
    def named_columns(self) -> list[Any]:
        """Those that the user named."""
        roles = (self.transaction, self.item, self.probability, self.row_probability)
        return [name for name in (*roles, *self.ignore) if name is not None]

    def known_names(self, names: Iterable[str]) -> int:
        """How many different names are usual ones, or the user's."""
        return len(set(map(plain, names)) & (USUAL | set(map(plain, self.named_columns))) - {""})

    def opens_table(self, block: bytes) -> bool:
        """Whether text with no telling suffix has a header with two usual names, or a result's."""
        lines = block[:2000].decode(errors="ignore").split("\n")[:10]
        rows = [re.split(r"[\t;,|]", line) for line in lines if line.strip() and not line.startswith("#")]
        words = rows[0][0].split() if rows else []
        if self.known_names(words) == len(words) > 1:
            return True
        first = next((cells for cells in rows if len(cells) > 1), [])
        if RESULT_COLUMNS.issubset(first):
            return True
        return self.known_names(first) >= 2 and not any(re.search(r"[:(] ?[0-9]", cell) for cell in first)
