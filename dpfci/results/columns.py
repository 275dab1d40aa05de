"""The subjects that a table can have, such as itemsets or rules, and what each of their columns means."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

LISTS = ("itemset", "antecedent", "consequent")
"""These columns hold lists of labels."""
VERIFIED = ("verified_support", "verified_low", "verified_high", "verified_probability")
"""A result of data that a checked sample has corrected ends in these columns."""

_TYPES = {"count": pa.int64(), "method": pa.string(), "probabilistic_support": pa.int64()}
"""Any other value is a float."""

_ITEMSET = {"itemset": "Items that occur together in a transaction."}
_SUPPORT = {
    "expected_support": "The number of transactions that hold all the items. An uncertain transaction "
    "counts as the probability that it does."
}
_VERIFIED = {
    "verified_support": "The number of transactions that truly hold the items, as the checked records "
    "estimate it.",
    "verified_low": "The lower end of that estimate's 95% interval.",
    "verified_high": "The upper end of that estimate's 95% interval.",
}
_ERROR = {"error": "The most by which the probability can be off."}
_ADJUSTED = {
    "adjusted_p_value": "How easily chance alone would give a pattern this strong among all that were "
    "tested. Below 0.05, it is unlikely to be a fluke."
}
_P_VALUES = {
    "p_value": "How easily chance alone would give this one itemset so large a difference.",
    **_ADJUSTED,
}


class Subject(NamedTuple):
    """A subject is told by its columns. Each is given here in order, with its meaning in plain words."""

    noun: str
    title: str
    """A picture or a report has this title by default. `{}` stands for the column that was compared."""
    about: str
    """A report opens with these words."""
    required: dict[str, str]
    optional: dict[str, str]
    ranking: tuple[str, ...] = ()
    """The rows with the highest values here are shown first. With none, they are shown in their order."""

    @property
    def meanings(self) -> dict[str, str]:
        return self.required | self.optional


ITEMSETS = Subject(
    "itemset",
    "Frequent itemsets",
    "Each row is a set of items that many transactions hold. Common items may meet that often by chance.",
    {**_ITEMSET, "count": "The number of transactions that may hold all the items.", **_SUPPORT},
    {
        "frequent_probability": "The probability that at least min_support transactions truly hold them.",
        "probability": "The probability that the itemset is frequent, and that no further item always "
        "comes with it.",
        **_ERROR,
        "method": "How the probability was found: computed (exact), from bounds, or by sampling.",
        "probabilistic_support": "The highest number of transactions that the itemset reaches with "
        "min_probability.",
        **_VERIFIED,
        "verified_probability": "The chance, by that estimate, that the true number reaches min_support.",
    },
    ("probabilistic_support", "expected_support"),
)
DISCOVERIES = Subject(
    "pattern",
    "Items that go together",
    "Each row is a set of items that occur together more often than chance explains. Mere variants of a "
    "stronger pattern are left out.",
    {
        **_ITEMSET,
        **_SUPPORT,
        "lift": "How many times as often the items occur together as chance would have them, for the "
        "split into two parts that explains them best.",
        "leverage": "The share of the transactions that hold the items, less the share that chance explains.",
        **_ADJUSTED,
    },
    _VERIFIED,
)
RULES = Subject(
    "rule",
    "Association rules",
    "Each row says that transactions with the items on the left tend to hold those on the right too.",
    {
        "antecedent": "The rule's condition: the items that a transaction must hold for the rule to apply.",
        "consequent": "The items that such a transaction then tends to hold too.",
        **_SUPPORT,
        "confidence": "Of the transactions that hold the antecedent, the share that hold the consequent.",
        "lift": "How many times as common the consequent is with the antecedent as in all transactions.",
    },
    {
        "leverage": "The share of the transactions that hold both sides, less the share that chance "
        "explains.",
        "probability": "The probability that the rule truly reaches both min_support and min_confidence.",
        **_ERROR,
        **_ADJUSTED,
    },
    ("lift", "expected_support"),
)
GROUPS = Subject(
    "finding",
    "Itemsets that differ by {}",
    "Each row is a set of items, with the group of transactions in which it stands out.",
    {
        **_ITEMSET,
        "group": "The group in which the itemset stands out most.",
        "share": "The share of that group's transactions that hold the itemset.",
        "share_elsewhere": "The share of all other transactions that hold it.",
        **_P_VALUES,
    },
    {},
)
OUTCOMES = Subject(
    "finding",
    "Itemsets that go with a high or low {}",
    "Each row is a set of items, with the mean outcome of the transactions that hold it and of the rest.",
    {
        **_ITEMSET,
        "mean": "The mean outcome of the transactions that hold the itemset.",
        "mean_elsewhere": "The mean outcome of the other transactions.",
        **_P_VALUES,
    },
    {},
)


def subject_of(names: Iterable[str]) -> Subject | None:
    """Return the subject whose required columns are among these, if there is one."""
    present = set(names)
    subjects = GROUPS, OUTCOMES, DISCOVERIES, ITEMSETS, RULES
    return next((subject for subject in subjects if present.issuperset(subject.required)), None)


def label_type(kind: pa.DataType) -> pa.DataType:
    return pa.int64() if pa.types.is_integer(kind) else pa.string()


def schema_of(names: Iterable[str], labels: pa.DataType, groups: pa.DataType | None = None) -> pa.Schema:
    """Return the schema of these columns, given the types of the labels and of any groups."""
    types = _TYPES | dict.fromkeys(LISTS, pa.list_(label_type(labels)))
    types["group"] = groups if groups == pa.bool_() else label_type(groups or pa.string())
    return pa.schema([(name, types.get(name, pa.float64())) for name in names])
