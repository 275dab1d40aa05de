"""A request is checked before any data is read, and then settled against the data as `Options`."""

from __future__ import annotations

import difflib
import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from dpfci.engines.kinds import BY_EXPECTED_SUPPORT, KINDS, Kind, Method
from dpfci.engines.options import TIE, Options
from dpfci.errors import InputError
from dpfci.readers.options import OPTIONS

if TYPE_CHECKING:
    from dpfci.database.base import AnyDatabase

Items = str | int | Iterable[str | int]

READING = OPTIONS
"""These options say how to read a path or a frame."""
_LARGEST = 2**63 - 1
_ROUNDING = Fraction(1, 2**50)
"""This is the relative error of a quotient of doubles, even one that was printed as a percentage."""


@dataclass(frozen=True)
class Request:
    """This holds the given options in their checked forms. A share of the transactions is a Fraction."""

    given: Mapping[str, Any]

    @classmethod
    def of(cls, **options: Any) -> Request:
        """Check all that can be checked without the data. An option that is None was not given."""
        given = {name: CHECKS[name](name, value) for name, value in options.items() if value is not None}
        _check_threshold(given)
        _check_narrowing(given)
        if "kind" in given:
            _check_kind(given, KINDS[given["kind"]])
        return cls(given)

    @property
    def share(self) -> float | None:
        """Return the support as a share of the transactions, if it was given as one."""
        support = self.given.get("min_support")
        return float(support) if isinstance(support, Fraction) else None

    def options(self, database: AnyDatabase) -> Options:
        """Fill in the defaults, turn a share into a count and labels into codes."""
        settled = dict(self.given)
        per_item = (database.sample or database.census).by_item
        default = next(kind for kind in KINDS.values() if kind.default_for_item_probabilities or not per_item)
        if "min_expected_support" in settled:
            default = BY_EXPECTED_SUPPORT
        kind = KINDS[settled.setdefault("kind", default.name)]
        _check_kind(settled, kind)
        if isinstance(settled.get("min_support"), Fraction):
            settled["min_support"] = max(1, math.ceil(settled["min_support"] * len(database)))
        for name in settled.keys() & {"include", "exclude"}:
            settled[name] = codes(database, name, settled[name])
        _check_narrowing(settled)  # again, since 7 and "7" can be one item
        return Options(**settled)


def within_reach(options: Options, database: AnyDatabase) -> Options:
    """Lower any limit that is far past the data's size, since searches allot memory by these limits."""
    items = len(database.labels)
    return replace(
        options,
        min_support=min(options.min_support, len(database) + 1),
        min_length=min(options.min_length, items + 1),
        max_length=options.max_length and min(options.max_length, items + 1),
    )


def codes(database: AnyDatabase, name: str, labels: Iterable[Any]) -> tuple[int, ...]:
    """Return the distinct, ascending codes of the labels given as option `name`."""
    try:
        return tuple(sorted(set(database.codes(list(labels)))))
    except InputError as error:
        raise InputError(f"`{name}`: {error}") from None


def refuse_unknown(function: Callable[..., Any], names: Iterable[str], further: Iterable[str]) -> None:
    """Refuse a name that is none of the function's parameters or `further` options, naming the nearest."""
    known = [*further]
    for name in names:
        if name not in known:
            parameters = inspect.signature(function).parameters.values()
            known[:0] = [each.name for each in parameters if each.kind != each.VAR_KEYWORD][1:]
            nearest = difflib.get_close_matches(name, known, n=1)
            advice = (
                f"did you mean `{nearest[0]}`?" if nearest else f"it takes {', '.join(dict.fromkeys(known))}"
            )
            raise InputError(f"{function.__name__}() has no option {name!r}: {advice}")


def check_exclusive(**options: Any) -> None:
    """Refuse to take more than one of these options."""
    given = [f"`{name}`" for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} do not go together: give only one of them")


def whole(name: str, value: Any, lowest: int = 1) -> int:
    """Accept a whole number that is not a bool."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < lowest:
        raise InputError(f"`{name}` must be a whole number, {lowest} or more, not {_shown(value)}")
    if int(value) > _LARGEST:
        raise InputError(f"`{name}` must be below 2**63")
    return int(value)


def probability(name: str, value: Any) -> float:
    """Accept a number from 0 to 1, or a percentage."""
    number = _number(value)
    if number is None or not 0 <= number <= 1:
        raise InputError(f"`{name}` must be from 0 to 1, such as 0.8 or 80%, not {_shown(value)}")
    return float(number)


def labels(name: str, value: Any) -> tuple[Any, ...]:
    """Accept one label, or a collection of labels."""
    if isinstance(value, str | numbers.Integral):
        value = [value]
    if isinstance(value, Iterable):
        value = tuple(value)
        if all(isinstance(label, str | numbers.Integral) for label in value):
            return value
    raise InputError(f"`{name}` must be an item or a list of items, as text or whole numbers, not {value!r}")


def _number(value: Any) -> int | Fraction | None:
    """Return the number as written, or None. 0.28 is 28/100, and only what looks like an int is one."""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real | Decimal):
        return None
    if isinstance(value, Fraction):
        return value
    text = str(value).strip()
    try:
        if text.lstrip("+-").isdecimal():
            return int(text)
        digits = text.removesuffix("%")
        rounded = float(digits)  # first, since Fraction would spell out an exponent of any size
        if not math.isfinite(rounded):
            return None
        return Fraction(digits if rounded else 0) / (100 if digits != text else 1)
    except ValueError:
        return None


def _shown(value: Any) -> str:
    return repr(value) if isinstance(value, str) and _number(value) is None else str(value)


def _support(name: str, value: Any) -> int | Fraction:
    number = _number(value)
    if number is None or number <= 0 or (isinstance(number, Fraction) and number > 1):
        raise InputError(
            f"`{name}` must be a whole count of transactions, such as 400, or a share of them above 0 and "
            f"up to 1, such as 0.05 or 5%, not {_shown(value)}"
        )
    if isinstance(number, int) or isinstance(value, Fraction) or number == 1:
        return number
    # Rounding may have left k/n a hair above itself, where it would ask for k + 1 of n rows.
    if isinstance(value, np.float32 | np.float16):
        return min(number, Fraction(float(value)) - Fraction(float(np.spacing(value))) / 2)
    return number * (1 - _ROUNDING)


def _expected_support(name: str, value: Any) -> float:
    number = _number(value)
    if number is None or number <= TIE or str(value).strip().endswith("%"):
        raise InputError(
            f"`{name}` must be a number of transactions above {TIE:g}, such as 2.5, not {_shown(value)}"
        )
    return float(min(number, _LARGEST))


def _tolerance(name: str, value: Any) -> float:
    number = _number(value)
    if number is None or not 0 < number < 1 or float(number) == 1:
        raise InputError(f"`{name}` must be above 0 and below 1, not {_shown(value)}")
    return float(number)


def _one_of(words: tuple[str, ...]) -> Callable[[str, Any], str]:
    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in words:
            raise InputError(f"`{name}` must be one of {', '.join(words)}, not {value!r}")
        return str(value)

    return check


CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "min_support": _support,
    "min_probability": probability,
    "kind": _one_of(tuple(KINDS)),
    "min_expected_support": _expected_support,
    "method": _one_of(get_args(Method)),
    "epsilon": _tolerance,
    "delta": _tolerance,
    "seed": lambda name, value: whole(name, value, lowest=0),
    "min_length": whole,
    "max_length": whole,
    "include": labels,
    "exclude": labels,
    "top_k": whole,
}
"""Each field of `Options` has its own check here."""


def _check_threshold(given: Mapping[str, Any]) -> None:
    """Check that there is one threshold: a count with a probability, or an expected support."""
    if "min_expected_support" in given:
        for name in ("min_support", "min_probability"):
            if name in given:
                raise InputError(f"`min_expected_support` takes the place of `{name}`: give only one of them")
        if given.get("kind", BY_EXPECTED_SUPPORT.name) != BY_EXPECTED_SUPPORT.name:
            raise InputError(
                f'`min_expected_support` finds frequent itemsets: for `kind="{given["kind"]}"`, give '
                "`min_support` in its place"
            )
        if given.get("method") in ("sample", "poisson"):
            raise InputError(
                f'an expected support is a plain sum, so `method="{given["method"]}"` has no meaning with '
                "`min_expected_support`"
            )
    elif "min_support" not in given:
        if "top_k" not in given:
            raise InputError(
                "give `min_support`: a count of transactions, such as 400, or a share of them, such as 5%"
            )
        if "kind" in given and not KINDS[given["kind"]].nested:
            raise InputError(f'`kind="{given["kind"]}"` depends on `min_support`: give it, also with `top_k`')


def _check_kind(given: Mapping[str, Any], kind: Kind) -> None:
    """Check that the method and the threshold of probability mean something for the kind."""
    method, threshold = (
        given.get("method", Options.method),
        given.get("min_probability", Options.min_probability),
    )
    if method not in kind.methods:
        first, *others = (other.name for other in KINDS.values() if method in other.methods)
        raise InputError(
            f'`method="{method}"` has no meaning for `kind="{kind.name}"`: leave `method` out, or choose '
            + " or ".join([f'`kind="{first}"`', *others])
        )
    if kind.exceeds and threshold >= 1 - TIE:
        raise InputError(
            f'`min_probability` must be below 1 for `kind="{kind.name}"`, whose itemsets have to exceed it'
            + (f", and a value within {TIE:g} of 1 counts as 1" if threshold < 1 else "")
        )
    if not kind.exceeds and threshold <= TIE:
        raise InputError(
            f'`min_probability` must be above 0 for `kind="{kind.name}"`, or every itemset is frequent'
            if threshold == 0
            else f"`min_probability` must be above {TIE:g}, not {threshold:g}: a probability that close to "
            "the threshold counts as reaching it, so even an itemset of probability 0 would be frequent"
        )


def _check_narrowing(given: Mapping[str, Any]) -> None:
    include, longest = set(given.get("include", ())), given.get("max_length", math.inf)
    if given.get("min_length", 1) > longest:
        raise InputError(f"`min_length` {given['min_length']} is above `max_length` {longest}")
    if len(include) > longest:
        raise InputError(f"`include` has {len(include)} items, and `max_length` allows {longest}")
    if include.intersection(given.get("exclude", ())):
        raise InputError("`include` and `exclude` name the same item, so no itemset could qualify")
