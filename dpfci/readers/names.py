"""These are the usual names of columns. Letter case, spaces and punctuation do not matter."""

from __future__ import annotations

import functools
import re
from typing import Any

IDS = frozenset({"tid", "id", "transactionid", "transid", "basketid", "orderid", "imageid", "rowid"})
GROUPS = frozenset(
    {"transaction", "basket", "order", "invoice", "invoiceno", "image", "session", "sessionid"}
)
"""These name a transaction's column only beside a column of items. Elsewhere they may be attributes."""
ITEMS = frozenset({"item", "label", "itemid", "itemname"})
LISTS = frozenset({"items", "itemset", "itemlist", "labels", "tags", "products"})
LISTS_OR_IDS = frozenset({"transaction", "transactions", "basket"})
ITEM_PROBABILITIES = frozenset({"itemprob", "itemprobability"})
PROBABILITIES = ITEM_PROBABILITIES.union(
    {"prob", "probability", "probabilities", "probs", "proba", "score", "scores", "confidence", "conf"}
)
ROW_PROBABILITIES = frozenset({"rowprob", "rowprobability", "transactionprob", "transactionprobability"})
USUAL = IDS | GROUPS | ITEMS | LISTS | LISTS_OR_IDS | PROBABILITIES | ROW_PROBABILITIES

ID = "(id|no|nr|num|number|code|key|ref)"
"""The name of a column of ids may end like this."""
EVENT = (
    r"(sales|pos)?(invoice|order|receipt|bill|ticket|basket|cart|transaction|trans|txn|session|visit|image|photo"
    rf"|img|frame|file|recording|clip|video)({ID}|name|file|path)?"
)
PARTY = rf"(member|customer|cust|client|user|shopper|buyer|patient|household|card|account){ID}?"
TIME = r".*(date|time|timestamp)|day|datum"
LIKE_ITEMS = (
    r"(item|product|article|goods?)(name|description|desc|title)?|description|descr?|pred(iction|icted)?|species",
    r".*(item|product|article|sku|stockcode|movie|category|(class|label|tag)(id|name)).*",
)
"""A column of items may have these names, the likeliest first."""
ITEM_STEM = r"(item|product|prod|article|good|label|tag|purchase|slot)s?(no|nr|name|id)?"
QUANTITY = r"(?!.*(price|cost|per|stock|hand|unit$|type|min|max|code))" + (
    r"(.*(quantity|quantities|qty).*|(item)?count|units(sold)?|pieces|menge|anzahl)"
)
LIKE_A_WEIGHT = (
    r"p|pr|w|wt|[0-9]+"
    r"|.*(prob|conf|score|weight|likel|certain|chance|reliab|trust|belief|match|exist|wahrsch).*"
)
OF_A_ROW = r"(match|link|pair|record)(prob|score|conf).*"
NO_PROBABILITY = r".*(price|cost|discount|tax|amount|total|sales|profit|area).*"
REMARKS = r"(remark|comment|note|annotator|reviewer|checker|(checked|labell?ed)(by|on|at))s?"
GEOMETRY = r".*(box|segment|keypoint|polygon|embedding).*"

_RECORD_ID = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uid|uuid|no|nr|key)(?:$|_[a-z0-9]$)|^(?:record|entity|person|mention|xtuple)(?:id)?$)"
    r"|[a-z](?:Id|ID|No)$"
)


@functools.lru_cache(1 << 17, typed=True)
def plain(name: Any) -> str:
    """Return a column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def is_like(name: Any, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, plain(name)))


def names_ids(name: Any) -> bool:
    """Tell whether a name has a word such as `id` in it, as `person_id` has and `paid` has not."""
    return bool(_RECORD_ID.search(str(name)))
