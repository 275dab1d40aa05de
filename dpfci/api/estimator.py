"""`ItemsetFeatures` makes mining a step of a scikit-learn pipeline."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dpfci.api.foreground import foreground
from dpfci.api.mining import mine
from dpfci.api.request import READING, refuse_unknown
from dpfci.api.sources import RunContext
from dpfci.api.staging import MINING, stage
from dpfci.errors import InputError
from dpfci.findings.features import feature_matrix
from dpfci.findings.passes import Passes
from dpfci.readers.options import ReadOptions
from dpfci.readers.sources.source import kind_of
from dpfci.results.labels import show

try:
    from sklearn import get_config
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise InputError(
        "ItemsetFeatures needs scikit-learn: install it with pip install 'dpfci[sklearn]'"
    ) from error

_OPTIONS = (*(name for name in MINING if name not in ("output", "title", "checkpoint")), *READING)


class ItemsetFeatures(TransformerMixin, BaseEstimator):
    """`fit` mines, and `transform` gives the probability that each transaction holds each itemset.

    It takes the options of `mine`, but for `output` and `checkpoint`. `result_` is what was mined. The
    features are a sparse matrix, unless `set_output` asks for a frame.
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
        mining, reading, _ = stage(ItemsetFeatures, [], self.get_params())
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        with foreground(), RunContext.taken_from(mining) as context:
            database = context.open(self._checked(X, fitting=True), ReadOptions.of(reading))
            result = mine(database, **context.again, **mining)
            if not len(result):
                raise InputError(f"there are no itemsets to make features of: {result.note}")
            self.result_ = result._detached()
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        result, data = self.result_, self._checked(X, fitting=False)
        with foreground(), RunContext() as context:
            database = context.open(data, result._reading({}))
            # Where the columns were checked, the rows may well hold none of the items.
            if not hasattr(self, "n_features_in_") and len(database) > 1:
                result._absence(database.labels)
            features = feature_matrix(result._batches(), Passes(database))
        output = getattr(self, "_sklearn_output_config", {}).get(
            "transform", get_config()["transform_output"]
        )
        return features if output == "default" else features.toarray()

    def _checked(self, X: Any, fitting: bool) -> Any:
        """Check a table's width and names. A matrix and a frame stand in for each other, column by column."""
        if hasattr(X, "__array__") and not hasattr(X, "shape"):
            X = np.asarray(X)
        is_matrix = kind_of(X) == "array"
        if is_matrix:
            X = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, estimator=self)
        elif not (hasattr(X, "columns") and hasattr(X, "shape")) or hasattr(X, "__dask_graph__"):
            if not fitting and hasattr(self, "n_features_in_"):
                raise InputError(
                    f"ItemsetFeatures was fitted on a table, so it needs one, not a {type(X).__name__}"
                )
            return X
        validate_data(self, X, skip_check_array=True, reset=fitting)
        if fitting:
            self._columns = (
                list(range(X.shape[1])) if is_matrix else list(getattr(X, "column_names", X.columns))
            )
            self._fitted_on_numbers = is_matrix and X.dtype.kind in "biuf"
        if self._fitted_on_numbers:
            X = X if is_matrix else np.asarray(X)
            return X if X.dtype.kind in "biuf" else X.astype(float)
        if not (is_matrix or (hasattr(X, "iloc") and not hasattr(self, "feature_names_in_"))):
            return X
        import pandas as pd

        if is_matrix:
            X = (
                pd.DataFrame.sparse.from_spmatrix(X)
                if hasattr(X, "tocoo")
                else pd.DataFrame(X).infer_objects()
            )
        return X.set_axis(self._columns, axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Spell each itemset as its labels with spaces between. `input_features` names a matrix's columns."""
        check_is_fitted(self)
        names: dict[Any, Any] = {}
        if input_features is not None and hasattr(self, "n_features_in_"):
            if not np.array_equal(getattr(self, "feature_names_in_", input_features), input_features):
                raise InputError("input_features is not equal to feature_names_in_")
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to the {self.n_features_in_} columns"
                )
            names = dict(enumerate(map(str, input_features))) if self._fitted_on_numbers else {}
        return np.array(
            [show(names.get(item, item) for item in row["itemset"]) for row in self.result_], object
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags
