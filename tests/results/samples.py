"""Made-up finds, and the plain rows that they stand for."""

import itertools

import numpy as np

from dpfci import Database
from dpfci.api.result import Result
from dpfci.database.arrays import strings_of, to_arrow
from dpfci.engines.options import Options
from dpfci.engines.protocol import METHODS, Found
from dpfci.results.sinks import open_sink

NAMES = ["r.parquet", "r.csv", "r.jsonl", "r.txt", "r.tsv", "r.csv.gz", "r.jsonl.gz", "r.txt.gz", "parts"]
AWKWARD = [
    *["", " ", "a", "a b", " a", "a, b", "a;=1+1", 'say "hi"', '"', "it's", "'a'", "back\\slash", "\\"],
    *["line\nbreak", "cr\r", "tab\t", "\x1b[2J", "\x00", "\x9b", "\u202eabc", "\u2028", "\ufeff", "#x"],
    *["007", "7", "-7", "1.0", "1e5", "NA", "nan", "null", "TRUE", "SEPT2", "=1+1", "+1", "@SUM(A1)"],
    *["café", "牛乳", "🥛", "Weather=Rain", "<b>&", "$x^$", "[1]", "x]"],
]


class Sample:
    """`size` random itemsets over the labels, which use every label; `rows` is what a result must give."""

    def __init__(self, labels=("a", "b", "c", "d"), size=50, options=None, seed=0):
        self.options = options or Options(min_support=2, seed=7)
        labels = sorted(labels)
        # Not by `from_rows`, for which pyarrow imports pandas.
        names = strings_of(labels) if isinstance(labels[0], str) else to_arrow(np.array(labels))
        self.database = Database(
            [0, len(labels), len(labels) + 1], [*range(len(labels)), 0], names, [0.9, 0.5]
        )
        rng = np.random.default_rng(seed)
        self.codes = [
            sorted({row % len(labels), *rng.integers(len(labels), size=rng.integers(4)).tolist()})
            for row in range(size)
        ]
        floats = [0.0, 1.0, 5e-324, 1e-300, 0.1 + 0.2, 1 - 2**-53, *rng.random(size)]
        self.columns = {"count": rng.integers(2**40, size=size), "expected_support": rng.random(size) * 1e3}
        if self.options.min_expected_support is None:
            self.columns["frequent_probability"] = np.array(floats[:size])
        if self.options.kind == "closed":
            self.columns["probability"] = rng.random(size)
            self.columns["error"] = rng.random(size) * 1e-9
            self.columns["method"] = (np.arange(size) % 4).astype(np.uint8)
        if self.options.kind == "support-closed":
            self.columns["probabilistic_support"] = rng.integers(5, size=size)
        self.rows = [
            {
                "itemset": [labels[code] for code in codes],
                **{k: METHODS[v[row]] if k == "method" else v[row].item() for k, v in self.columns.items()},
            }
            for row, codes in enumerate(self.codes)
        ]

    def found(self, start=0, stop=None, borderline_out=0):
        codes = self.codes[start:stop]
        return Found(
            np.cumsum([0, *map(len, codes)], dtype=np.int32),
            np.array(list(itertools.chain(*codes)), np.int32),
            {name: values[start:stop] for name, values in self.columns.items()},
            borderline_out,
        )

    def sink(self, output=None, **more):
        return open_sink(output, self.database, self.options, **more)

    def result(self, output=None, cuts=()):
        with self.sink(output) as sink:
            for start, stop in itertools.pairwise([0, *cuts, None]):
                sink.add(self.found(start, stop))
            return Result(sink.finish(), self.database)
