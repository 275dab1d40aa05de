"""Small databases, and what the oracle makes of them, for the tests of the public interface."""

import math
import random

import dpfci
from tests import oracle

TABLE_II = (["abcd", "abc", "abc", "abcd"], [0.9, 0.6, 0.7, 0.9])
TABLE_IV = (["abcd", "abc", "abc", "abcd", "ab", "a"], [0.9, 0.6, 0.7, 0.9, 0.4, 0.4])


def database(rows, probabilities=None):
    if rows and isinstance(rows[0], dict):
        return dpfci.Database.from_items(rows)
    return dpfci.Database.from_rows([list(row) for row in rows], probabilities)


def as_text(rows, probabilities):
    return "".join(f"{' '.join(row)} : {p}\n" for row, p in zip(rows, probabilities, strict=True))


def column(result, name):
    """{"abc": value}, for labels of one letter."""
    return {"".join(row["itemset"]): row[name] for row in result}


def random_case(seed):
    """Rows, probabilities and options, with many ties."""
    chance = random.Random(seed)
    kind = ["closed", "support-closed", "frequent", "maximal"][seed % 4]
    values = chance.choice([[1.0], [0.5, 1.0], [0.1, 0.3, 0.6, 0.9, 0.95, 1.0]])
    rows = [chance.sample("abcdef", chance.randint(0, 6)) for _ in range(chance.randint(2, 7))] + [[*"ab"]]
    probabilities = [chance.choice(values) for _ in rows]
    if kind != "closed" and chance.random() < 0.5:
        rows, probabilities = [{item: chance.choice(values) for item in row} for row in rows], None
    options = {
        "kind": kind,
        "min_support": chance.randint(1, 3),
        "min_probability": chance.choice([0.2, 0.5, 0.8]),
    }
    narrowing = {"min_length": 2, "max_length": chance.choice([2, 3]), "include": ["a"], "exclude": ["b"]}
    return rows, probabilities, options | {k: v for k, v in narrowing.items() if chance.random() < 0.2}


def ranks(rows, probabilities, options):
    """{itemset: what `top_k` ranks it by} of all that qualify."""
    kind = options["kind"]
    found = oracle.KINDS[kind](rows, probabilities, options["min_support"], options["min_probability"])
    return {
        itemset: value
        if kind == "support-closed"
        else math.fsum(oracle.chances(rows, probabilities, itemset))
        for itemset, value in found.items()
        if options.get("min_length", 1) <= len(itemset) <= options.get("max_length", math.inf)
        and itemset.issuperset(options.get("include", ()))
        and itemset.isdisjoint(options.get("exclude", ()))
    }
