"""Each column gets its role here: by the user's options, and then by its name."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from dpfci.readers import cells, names
from dpfci.readers.faults import suggestion
from dpfci.readers.infer.advice import Choice, Question
from dpfci.readers.infer.evidence import Evidence, Field, Key
from dpfci.readers.options import Cut, ReadOptions
from dpfci.readers.sources.source import FILE
from dpfci.readers.summary import listed
from dpfci.readers.table import record_keys

WIDE = ("slots", "attributes", "matrix")
"""In these layouts, many columns give items."""


@dataclass
class Roles:
    evidence: Evidence
    options: ReadOptions
    layout: str | None
    transaction: list[Field] = field(default_factory=list)
    item: Field | None = None
    probability: Field | None = None
    row_probability: Field | None = None
    quantity: Field | None = None
    window: Field | None = None
    context: list[Field] = field(default_factory=list)
    by: list[Field] = field(default_factory=list)
    links: list[Field] = field(default_factory=list)
    paired: list[Field] = field(default_factory=list)
    """These hold the probabilities of several columns of items."""
    alternatives: Key | None = None
    cuts: dict[Field, Cut | None] = field(default_factory=dict)
    """These are those of `others` that `bins` or `errors` names."""
    errors: dict[Field, float | tuple[Any]] = field(default_factory=dict)
    others: list[Field] = field(default_factory=list)
    """These give the items in the wide layouts, and are unused in the rest."""
    index: list[Field] = field(default_factory=list)
    """These are the levels of a frame's index that have no other role."""
    ignored: list[Field] = field(default_factory=list)
    ignored_items: list[Any] = field(default_factory=list)

    @functools.cached_property
    def key(self) -> Key | None:
        return Key(self.transaction) if self.transaction else None

    @property
    def weights(self) -> Field | None:
        """Return the column of the rows' probabilities, where a row is a transaction."""
        scalar = self.probability and not self.probability.column.holds_lists
        return self.row_probability or (self.probability if scalar else None)

    @property
    def independent(self) -> bool:
        """Tell whether the user says that rows with probabilities are transactions, whatever their ids."""
        return self.options.alternatives is False and bool(self.weights)

    @property
    def ids_repeat(self) -> bool:
        return bool(self.key and self.key.repeats) and not self.independent


def titles(fields: list[Field]) -> str:
    return listed(field.title for field in fields)


def is_plural(field: Field) -> bool:
    return field.plain in names.LISTS or field.plain in names.LISTS_OR_IDS


def assign(evidence: Evidence, options: ReadOptions, layout: str | None) -> Roles:
    return _Assigner(Roles(evidence, options, layout)).assign()


class _Assigner:
    """This takes columns out of `free` as their roles become known."""

    def __init__(self, roles: Roles) -> None:
        self.roles, self.options, self.fields = roles, roles.options, roles.evidence.fields
        self.free = {own: own.plain for own in self.fields if own.title != "" or self._matters(own)}
        """Each free column has the name by which it may be recognised."""

    @functools.cached_property
    def _by_title(self) -> dict[Any, list[Field]]:
        found: dict[Any, list[Field]] = defaultdict(list)
        for own in self.fields:
            found[str(own.title)].append(own)
            found[(own.plain,)].append(own)
        return {str(own.name): [own] for own in self.fields} | found

    def assign(self) -> Roles:
        roles, options = self.roles, self.options
        counts = Counter(own.title for own in self.free if own.title != own.name and own.title != "")
        if roles.layout != "slots" and (repeated := counts.keys() - set(options.ignore)):
            raise Question(None, f"two columns are named {min(repeated, key=str)!r}: rename one")
        self._name_columns()
        for name in dict.fromkeys(options.ignore):
            found = self._take(name)
            roles.ignored += found
            roles.ignored_items += [] if found else [name]
        slots = [self._named("item", name) for name in options.item] if len(options.item) > 1 else []
        if not slots:
            self._recognise_columns()
        if not (roles.transaction or roles.links):
            self._recognise_ids()
        roles.index = [own for own in self.free if own.column.is_index]
        left = self.free.keys() - roles.index
        roles.others = [own for own in self.fields if own in roles.cuts or own in left]
        if slots:
            roles.ignored, roles.others = roles.ignored + roles.others, slots
        if roles.item and not roles.transaction and len(roles.index) == 1 and roles.index[0].title != "":
            roles.transaction, roles.index = roles.index, []
        if options.alternatives is True:
            if not (ids := roles.transaction or roles.index):
                raise Question(None, "the rows have no ids: give `alternatives` the name of a column")
            roles.alternatives, roles.transaction, roles.index = Key(ids), [], []
        if roles.layout:
            self._complete(roles.layout)
        return roles

    def _name_columns(self) -> None:
        roles, options = self.roles, self.options
        if options.per_file and options.transaction:
            raise Question(None, "with `per_file` the files are the transactions: leave out `transaction`")
        ids = (FILE,) if options.per_file else options.transaction
        roles.transaction = [self._named("transaction", own) for own in ids]
        key = {
            own.plain: own for own in roles.transaction
        }  # A part of the key may also give an item or a group.
        roles.context = [key.get(names.plain(own)) or self._named("context", own) for own in options.context]
        roles.by = [key.get(names.plain(own)) or self._named("by", own) for own in options.by]
        if len(options.probability) not in (0, max(len(options.item), 1)):
            raise Question(None, "`probability` needs one column for each column that `item` names")
        for role in ("item", "probability", "row_probability", "quantity"):
            if isinstance(given := getattr(options, role), tuple) and len(given) == 1:
                setattr(roles, role, self._named(role, given[0]))
        if len(options.item) > 1:
            roles.paired = [self._named("probability", own) for own in options.probability]
        roles.window = self._named("window", options.window.column) if options.window else None
        if options.links:
            roles.links = [self._named("links", own) for own in options.links]
            roles.alternatives = Key(roles.links[:1])
        elif isinstance(options.alternatives, tuple) and options.alternatives:
            own_ids: dict[str, Any] = {own.plain: own for own in roles.transaction}
            records = [
                own_ids.pop(names.plain(own), None) or self._named("alternatives", own)
                for own in options.alternatives
            ]
            roles.alternatives, roles.transaction = Key(records), list(own_ids.values())
        columns = {own for _, own in options.errors if type(own) is tuple}
        spreads = {own: (self._named("errors", own[0]).name,) for own in columns}
        for name, cut in options.cuts.items():
            known = [own for own in self._find(name) if own in roles.cuts]
            own = known[0] if known else self._named("errors" if cut is None else "bins", name)
            roles.cuts[own] = roles.cuts.get(own) if cut is None else cut
        roles.errors = {self._find(name)[0]: spreads.get(own, own) for name, own in options.errors}  # type: ignore[arg-type]

    def _matters(self, nameless: Field) -> bool:
        """A column with no name is an index, a slot, or the empty one that a final comma makes."""
        if nameless.column.is_index or self.roles.layout == "slots":
            return True
        if nameless.stats.unknown < self.roles.evidence.rows:
            raise Question(None, f"{nameless.name} has values but no name: give it one")
        return False

    def _find(self, name: Any) -> list[Field]:
        alike = self._by_title.get((names.plain(name),), []) if names.plain(name) else []
        return self._by_title.get(str(name)) or (alike if len(alike) == 1 else [])

    def _take(self, name: Any) -> list[Field]:
        found = self._find(name)
        if any(self.free.pop(own, None) is None for own in found):
            raise Question(None, f"column {name!r} is named for two purposes: give it one")
        return found

    def _named(self, option: str, name: Any) -> Field:
        if found := self._take(name):
            return found[0]
        evidence, (parent, _, key) = self.roles.evidence, str(name).rpartition(".")
        is_path = parent and parent.partition(".")[0] in evidence.table
        keys = record_keys(evidence.table[parent]) if is_path else []
        if key in keys:
            return Field(evidence, name, name)
        known = [own.title for own in self.fields] + [f"{parent}.{key}" for key in keys]
        hint = suggestion(name, known) or f". The columns are {listed(known)}"
        subject = "the contrast" if option == "by" else f"`{option}`"
        raise Question(None, f"{subject} names {name!r}, which is not a column{hint}")

    def _only(self, option: str, found: list[Field]) -> Field | None:
        if len(found) > 1:
            likely = [own for own in found if option == "transaction" and own.key.repeats] or found
            choices = (Choice({option: own.name}, f"{own.name!r} is the {option}") for own in likely)
            raise Question(None, f"each of {titles(found)} might be the {option}", *choices)
        for own in found:
            self.free.pop(own, None)
        return found[0] if found else None

    def _usual(self, usual: frozenset[str]) -> list[Field]:
        """A column of booleans is an item of a matrix, whatever its name."""
        return [own for own, name in self.free.items() if name in usual and not _holds_booleans(own)]

    def _recognise_columns(self) -> None:
        roles = self.roles
        self._free_matrix_names()
        if not (roles.probability or roles.row_probability):
            roles.row_probability = self._only("row_probability", self._usual(names.ROW_PROBABILITIES))
        if not (roles.probability or roles.row_probability):
            roles.probability = self._only("probability", self._usual(names.PROBABILITIES))
        if roles.layout in WIDE:
            if roles.item:
                raise Question(None, f"the {roles.layout} layout has no column of items: leave out `item`")
        elif not roles.item:
            coco = self._usual(frozenset({"categoryid"})) if ("imageid",) in self._by_title else []
            found = self._usual(names.ITEMS | names.LISTS) or self._unnamed_lists() or coco
            roles.item = self._only("item", found)
        if roles.item and roles.probability and not roles.row_probability:
            roles.row_probability = self._only("row_probability", self._usual(names.ROW_PROBABILITIES))
        elif roles.item and roles.row_probability and not roles.probability:
            listing = roles.item.column.holds_lists or roles.layout == "lists"
            scores = [own for own in self._usual(names.PROBABILITIES) if own.column.holds_lists == listing]
            roles.probability = self._only("probability", scores)

    def _recognise_ids(self) -> None:
        """Among slots, a name like `Transactions` heads items. Ids that never repeat make no windows."""
        roles = self.roles
        heading = roles.layout == "slots" and sum(own.title != "" for own in self.fields) == 1
        usual = names.IDS.union(() if heading else names.LISTS_OR_IDS, names.GROUPS if roles.item else ())
        found = [own for own in self._usual(usual) if not roles.window or own.key.repeats]
        roles.transaction = list(filter(None, [self._only("transaction", found)]))

    def _free_matrix_names(self) -> None:
        """In a matrix, columns like `basket` and `tags` are items like any other."""
        doubtful = [own for own in self.free if is_plural(own)]
        if self.roles.item or not doubtful or not names.ITEMS.isdisjoint(self.free.values()):
            return
        unknown = [own for own, name in self.free.items() if name and name not in names.USUAL]
        numeric = {"flags", "fractions", "numbers" if self.options.quantity is True else "flags"}
        if unknown and all(own.content in numeric for own in doubtful):
            self.roles.evidence.look_at(unknown)
            if all(own.content in numeric for own in unknown):
                self.free.update(dict.fromkeys(doubtful, ""))

    def _unnamed_lists(self) -> list[Field]:
        """Return the columns of real lists, or those like the paper's `Transaction` that are no ids."""
        has_id = self.roles.transaction or not names.IDS.isdisjoint(self.free.values())
        lone = len(self.free.keys() - {own for own in self.free if own.column.is_index}) == 1
        real = [own for own in self.free if own.column.holds_lists and lists_labels(own)]
        return real or [
            own for own, name in self.free.items() if name in names.LISTS_OR_IDS and (has_id or lone)
        ]

    def _complete(self, layout: str) -> None:
        """Check the options against the layout. A lone column takes the role that is still open."""
        roles, options = self.roles, self.options
        lists = roles.probability and roles.probability.column.holds_lists
        misfits = {
            "both `probability` and `row_probability` hold the rows' probabilities: give one of them": (
                roles.probability and roles.row_probability and layout != "long" and not lists
            ),
            f"`bins` and `errors` are for the attributes layout. This is {layout}": (
                (options.bins or options.errors) and layout != "attributes"
            ),
            f"`quantity` names a column in the long layout, or is true for a matrix. This is {layout}": (
                (roles.quantity and layout != "long") or (options.quantity is True and layout != "matrix")
            ),
            "`window` and `per_file` are for the long layout, with no `alternatives`": (
                (roles.window or options.per_file) and (layout != "long" or roles.alternatives)
            ),
            f"several columns of items make the slots layout. This is {layout}": len(options.item) > 1
            and layout != "slots",
            "`links` needs the pairs' probabilities: name their column in `probability`": (
                roles.links and not (roles.probability or roles.row_probability)
            ),
            "no column is left for the items": layout in WIDE and not roles.others,
        }
        for cause in (cause for cause, holds in misfits.items() if holds):
            raise Question(None, cause)
        if layout in WIDE:
            return
        if layout == "long" and options.quantity == () and (roles.item or len(roles.others) > 1):
            amounts = [own for own in roles.others if own.is_like(names.QUANTITY)]
            roles.quantity = self._only("quantity", amounts)
            roles.others = [own for own in roles.others if own is not roles.quantity]
        if not roles.item and len(roles.others) == 1:
            roles.item = roles.others.pop()
        keyless = layout == "long" and not (roles.transaction or roles.alternatives or roles.window)
        if keyless and roles.item and len(roles.others) == 1:
            roles.transaction = [roles.others.pop()]


def _holds_booleans(field: Field) -> bool:
    column = field.column
    if column.typed:
        return column.spelling(0).strip().lower() in cells.BOOLEANS
    return bool(column.type == pa.bool_())


def lists_labels(field: Field) -> bool:
    """A box or a mask is a list too, of numbers that name nothing."""
    kind = field.column.type.value_type  # type: ignore[union-attr]
    if field.is_like(names.GEOMETRY) or pa.types.is_nested(kind):
        return False
    floats = pa.types.is_floating(kind)
    return not floats or pa.types.is_integer(field.sample.flattened()[1].encoded.labels.type)
