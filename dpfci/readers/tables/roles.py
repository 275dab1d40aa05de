"""What each column is for, by the user's options and then by its name."""

from __future__ import annotations

import difflib
import functools
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dpfci.errors import InputError
from dpfci.readers import reading as usual
from dpfci.readers.advice import Choice, Doubt
from dpfci.readers.objects import one_for_each
from dpfci.readers.option_values import Cut, PerRow, column_name
from dpfci.readers.reading import Reading, plain
from dpfci.readers.tables.frames import converted
from dpfci.readers.tables.keys import Key, ids_of
from dpfci.readers.tables.sheet import Column, Sheet

WIDE = ("slots", "attributes", "matrix")
"""The layouts in which many columns give items."""

_SCORES = usual.PROBABILITIES | usual.ITEM_PROBABILITIES
_QUANTITY = re.compile(r".*(quantity|quantities|qty).*|(item)?count|units(sold)?|pieces|menge|anzahl")
_NO_QUANTITY = re.compile(r"price|cost|per|stock|hand|unit$|type|min|max|code")


@dataclass
class Roles:
    sheet: Sheet
    reading: Reading
    transaction: list[Column] = field(default_factory=list)
    item: Column | None = None
    probability: Column | None = None
    row_probability: Column | None = None
    quantity: Column | None = None
    by: Column | None = None
    alternatives: Key | None = None
    cuts: dict[Column, Cut | None] = field(default_factory=dict)
    """Those of `others` that `bins` or `errors` names."""
    errors: dict[Column, float | Column] = field(default_factory=dict)
    others: list[Column] = field(default_factory=list)
    """The items' columns in the wide layouts; unused in the others."""
    ignored: list[Column] = field(default_factory=list)
    ignored_items: tuple[Any, ...] = ()
    layout_named: bool = False
    """The user vouches for the layout, so cells that merely look odd in it are taken as they are."""

    @functools.cached_property
    def key(self) -> Key | None:
        return Key(self.transaction) if self.transaction else None

    @functools.cached_property
    def index(self) -> list[Column]:
        """The levels of a frame's index that have no other role."""
        taken = (self.item, self.probability, self.row_probability, self.quantity, *self.transaction)
        records = self.alternatives.columns if self.alternatives else []
        others = (*taken, self.by, *records, *self.ignored, *self.errors.values(), *self.cuts)
        return [column for column in self.sheet.index if column not in others]

    @property
    def weights(self) -> Column | None:
        """The rows' probabilities, where a row is a transaction."""
        scalar = self.probability and not self.probability.holds_lists
        return self.row_probability or (self.probability if scalar else None)

    @property
    def independent(self) -> bool:
        """The user says that rows with probabilities are transactions of their own, whatever their ids."""
        return self.reading.alternatives is False and bool(self.weights) and not self.reading.settled

    @property
    def ids_repeat(self) -> bool:
        return bool(self.key and self.key.repeats) and not self.independent


def assign(sheet: Sheet, reading: Reading) -> Roles:
    return _Assigner(sheet, reading).assign()


def listed(columns: list[Column]) -> str:
    return ", ".join(repr(column.name) for column in columns[:6]) + ", ..." * (len(columns) > 6)


def is_quantity(column: Column) -> bool:
    return bool(_QUANTITY.fullmatch(plain(column.name))) and not _NO_QUANTITY.search(plain(column.name))


class _Assigner:
    """Takes columns out of `free` as their roles become known."""

    def __init__(self, sheet: Sheet, reading: Reading) -> None:
        self.sheet, self.reading = sheet, reading
        self.free = [column for column in sheet.columns if column.name != "" or self._matters(column)]
        self.plain_names = {column: plain(column.name) for column in self.free}
        self.roles = Roles(sheet, reading)

    def refuse(self, problem: str, *choices: Choice) -> InputError:
        return Doubt(f"{self.sheet.name}: {problem}", choices)

    def assign(self) -> Roles:
        roles, reading = self.roles, self.reading
        names = Counter(column.name for column in self.free if column.name not in ("", *reading.ignore))
        if reading.layout != "slots" and (repeated := [name for name, count in names.items() if count > 1]):
            raise self.refuse(f"two columns are named {repeated[0]!r}: rename one")
        roles.transaction = [self._named("transaction", name) for name in reading.transaction]
        for role in ("item", "probability", "row_probability", "quantity", "by"):
            name = getattr(reading, role)
            if name is not None and not (role == "quantity" and isinstance(name, bool)):
                setattr(roles, role, self._named(role, name))
        self._name_records()
        for name, cut in reading.bins if isinstance(reading.bins, tuple) else ():
            roles.cuts[self._measured("bins", name)] = cut
        spreads = {
            name: self._named("errors", name)
            for name in dict.fromkeys(own for _, own in reading.errors if isinstance(own, str))
        }
        for name, given in reading.errors:
            column = self._measured("errors", name)
            roles.cuts.setdefault(column, None)
            roles.errors[column] = spreads[given] if isinstance(given, str) else given
        for name in dict.fromkeys(map(column_name, reading.ignore)):
            found = self._take(name)
            roles.ignored += found
            roles.ignored_items += (name,) * (not found)
        if not reading.settled:
            self._recognise_columns()
        index = [column for column in self.free if column in self.sheet.index]
        left = set(self.free).difference(index)
        roles.others = [column for column in self.sheet.columns if column in roles.cuts or column in left]
        if roles.item and not roles.transaction and len(index) == 1 and index[0].name != "":
            roles.transaction = index
        if reading.alternatives is True:
            if not (ids := roles.transaction or index):
                raise self.refuse("the rows have no ids: give `alternatives` the name of a column")
            roles.alternatives, roles.transaction = Key(ids), []
        if reading.layout:
            self._complete(reading.layout)
        return roles

    def _name_records(self) -> None:
        roles, given = self.roles, self.reading.alternatives
        if given is None or isinstance(given, bool):
            return
        same = [
            column
            for column in roles.transaction
            if not isinstance(given, PerRow) and plain(column.name) == plain(given)
        ]
        roles.transaction = [column for column in roles.transaction if column not in same]
        roles.alternatives = Key(same or [self._named("alternatives", given)])

    def _measured(self, option: str, name: Any) -> Column:
        exact = any(str(column.name) == str(name) for column in self.sheet.columns)
        spelled = str if exact else plain
        known = [column for column in self.roles.cuts if spelled(column.name) == spelled(name)]
        return known[0] if known else self._named(option, name)

    def _matters(self, nameless: Column) -> bool:
        """A column with no name is an index, a slot, or the empty one that a final comma makes."""
        if nameless in self.sheet.index or self.reading.layout == "slots":
            return True
        if len(nameless.encoded.labels):
            raise self.refuse(
                f"column {self.sheet.columns.index(nameless) + 1} has values but no name: give it one"
            )
        return False

    def _take(self, name: Any) -> list[Column]:
        everything = self.sheet.columns
        found = [column for column in everything if str(column.name) == str(name)]
        alike = found or [column for column in everything if plain(column.name) == plain(name) != ""]
        if not found and len(alike) != 1:
            return []
        if any(column not in self.free for column in alike):
            raise self.refuse(f"column {name!r} is named for two purposes: give it one")
        self.free = [column for column in self.free if column not in alike]
        return alike

    def _named(self, option: str, name: Any) -> Column:
        if isinstance(name, PerRow):
            names = [column.name for column in self.sheet.columns]
            if not (isinstance(name.values, tuple) and column_name(name.values) in names):
                cells = one_for_each(self.sheet.rows, name, f"values of `{option}`")
                return (
                    ids_of(cells)
                    if option == "alternatives"
                    else Column(option, lambda: converted(option, cells))
                )
            name = name.values
        if not isinstance(name, str | int | tuple):
            raise self.refuse(f"`{option}` must be a column's name, not a {type(name).__name__}")
        if found := self._take(column_name(name)):
            return found[0]
        everything = self.sheet.columns
        close = difflib.get_close_matches(str(name), [str(column.name) for column in everything], 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(everything)}"
        raise self.refuse(f"`{option}` names {name!r}, which is no column. {hint}")

    def _only(self, option: str, found: list[Column]) -> Column | None:
        if len(found) > 1:
            likely = [column for column in found if option == "transaction" and Key([column]).repeats]
            raise self.refuse(
                f"each of {listed(found)} might be the {option}",
                *(
                    Choice({option: column.name}, f"{column.name!r} is the {option}")
                    for column in likely or found
                ),
            )
        if found:
            self.free.remove(found[0])
        return found[0] if found else None

    def _usual(self, option: str, names: frozenset[str]) -> Column | None:
        """The one free column with such a name. One of booleans is an item of a matrix, whatever its name."""
        return self._only(
            option,
            [column for column in self.free if self.plain_names[column] in names and not _booleans(column)],
        )

    def _recognise_columns(self) -> None:
        roles, layout = self.roles, self.reading.layout
        self._free_matrix_names()
        named = roles.probability or roles.row_probability
        if not named:
            roles.row_probability = self._usual("row_probability", usual.ROW_PROBABILITIES)
        if not (named or roles.row_probability):
            roles.probability = self._usual("probability", _SCORES)
        if layout in WIDE:
            if roles.item:
                raise self.refuse(f"the {layout} layout has no column of items: leave out `item`")
        elif not roles.item:
            roles.item = self._usual("item", usual.ITEMS | usual.LISTS) or self._unnamed_lists()
            if not roles.item and "imageid" in map(plain, (column.name for column in self.sheet.columns)):
                roles.item = self._usual("item", frozenset({"categoryid"}))  # As in COCO.
        if roles.item and (roles.probability or roles.row_probability):
            self._recognise_second_probability()
        if not roles.transaction:
            ids = usual.IDS | usual.LISTS_OR_IDS | (usual.GROUPS if roles.item else frozenset())
            roles.transaction = list(filter(None, [self._usual("transaction", ids)]))

    def _recognise_second_probability(self) -> None:
        """Beside a column of items, both they and their transactions may have probabilities."""
        roles = self.roles
        assert roles.item
        roles.row_probability = roles.row_probability or self._usual(
            "row_probability", usual.ROW_PROBABILITIES
        )
        if not roles.probability:
            listing = roles.item.holds_lists or self.reading.layout == "lists"
            scores = [
                column
                for column in self.free
                if self.plain_names[column] in _SCORES and not _booleans(column)
            ]
            roles.probability = self._only(
                "probability", [column for column in scores if column.holds_lists == listing]
            )

    def _free_matrix_names(self) -> None:
        """In a matrix, columns like `basket` and `tags` are items like any other."""
        names = self.plain_names
        if self.roles.item or not usual.ITEMS.isdisjoint(names.values()):
            return
        doubtful = [column for column in self.free if names[column] in usual.LISTS | usual.LISTS_OR_IDS]
        unknown = [column for column in self.free if names[column] and names[column] not in usual.USUAL]
        numeric = (
            ("flags", "fractions", "numbers") if self.reading.quantity is True else ("flags", "fractions")
        )
        if doubtful and unknown and all(column.content in numeric for column in doubtful + unknown):
            names.update(dict.fromkeys(doubtful, ""))

    def _unnamed_lists(self) -> Column | None:
        """A column of real lists of labels, or one like the paper's `Transaction` that is no id."""
        has_id = self.roles.transaction or any(self.plain_names[column] in usual.IDS for column in self.free)
        found = [column for column in self.free if _lists_labels(column)] or [
            column
            for column in self.free
            if self.plain_names[column] in usual.LISTS_OR_IDS and (has_id or len(self.free) == 1)
        ]
        return self._only("item", found)

    def _complete(self, layout: str) -> None:
        """With the layout known, a lone column takes the role that is still open."""
        roles, reading = self.roles, self.reading
        if (
            roles.probability
            and roles.row_probability
            and layout != "long"
            and not roles.probability.holds_lists
        ):
            raise self.refuse(
                f"both {roles.probability.name!r} and {roles.row_probability.name!r} hold the rows' "
                "probabilities: give one of `probability` and `row_probability`"
            )
        if (reading.bins or reading.errors) and layout != "attributes":
            raise self.refuse(f"`bins` and `errors` are for the attributes layout. This is {layout}")
        if (roles.quantity and layout != "long") or (reading.quantity is True and layout != "matrix"):
            raise self.refuse(
                f"`quantity` names a column in the long layout, or is true for a matrix. This is {layout}"
            )
        if layout in WIDE:
            if not roles.others:
                raise self.refuse("no column is left for the items")
            return
        if reading.settled:
            return
        if layout == "long" and reading.quantity is None and (roles.item or len(roles.others) > 1):
            roles.quantity = self._only("quantity", list(filter(is_quantity, roles.others)))
            roles.others = [column for column in roles.others if column is not roles.quantity]
        if not roles.item and len(roles.others) == 1:
            roles.item = roles.others.pop()
        if (
            layout == "long"
            and not (roles.transaction or roles.alternatives)
            and roles.item
            and len(roles.others) == 1
        ):
            roles.transaction = [roles.others.pop()]


def _booleans(column: Column) -> bool:
    if column.typed:
        return len(column.values) > 0 and column.spelling(0).strip().lower() in ("true", "false")
    return pa.types.is_boolean(column.values.type)


def _lists_labels(column: Column) -> bool:
    """A box or a mask is a list too, of numbers that name nothing."""
    if not column.holds_lists or re.search("box|segment|keypoint|polygon|embedding", plain(column.name)):
        return False
    return not pa.types.is_nested(column.values.type.value_type) and not (
        pa.types.is_floating(column.values.type.value_type)
        and not pa.types.is_integer(column.flattened()[1].encoded.labels.type)
    )
