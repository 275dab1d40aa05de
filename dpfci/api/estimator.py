"""`ItemsetFeatures`: mining as a step of a scikit-learn pipeline."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from dpfci.api.foreground import foreground
from dpfci.api.mining import mine
from dpfci.api.request import READING, refuse_unknown
from dpfci.api.staging import MINING, stage
from dpfci.errors import InputError
from dpfci.readers.loading import load
from dpfci.readers.reading import Reading
from dpfci.results.labels import show

try:
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.validation import check_is_fitted
except ImportError as error:
    raise InputError(
        "ItemsetFeatures needs scikit-learn: install it with pip install 'dpfci[sklearn]'"
    ) from error

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_OPTIONS = (*(name for name in MINING if name not in ("output", "checkpoint")), *READING)


class ItemsetFeatures(TransformerMixin, BaseEstimator):
    """`fit` mines, and `transform` gives the probability that each transaction holds each itemset.

    It takes the options of `mine`, but for `output` and `checkpoint`. `result_` is what was mined.
    """

    def __init__(
        self,
        min_support: int | float | str | None = None,
        min_probability: float | None = None,
        **options: Any,
    ) -> None:
        self.set_params(min_support=min_support, min_probability=min_probability, **options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in _OPTIONS}

    def set_params(self, **options: Any) -> Self:
        refuse_unknown(ItemsetFeatures, options, _OPTIONS)
        for name, value in options.items():
            setattr(self, name, value)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Mine `X`, which is any data that `mine` takes. `y` is not used."""
        mining, options, _ = stage(ItemsetFeatures, [], self.get_params())
        given = Reading.of(options)
        with foreground():
            database, explicit = load(X, given)[:2]
        result = mine(database, **mining)
        if not len(result):
            raise InputError(f"there are no itemsets to make features of: {result.note}")
        # A table is read again just as now, though a few rows of it might look like another sort.
        self._reading = explicit if explicit.settled and explicit.settled.columns else given
        self.result_ = result._detached()
        return self

    def transform(self, X: Any) -> csr_array:
        check_is_fitted(self)
        with foreground():
            database = self.result_._load_other(X, self._reading).database
        return self.result_.transform(database)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Each itemset as its labels, with spaces between."""
        check_is_fitted(self)
        return np.array([show(row["itemset"]) for row in self.result_], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags
