"""Imports go one way, late ones included; and a class's name has one meaning."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    *[
        "collector",
        "errors",
        "version",
        "wording",
        "storage",
        "compiled",
        "database",
        "correction",
        "readers",
        "generator",
        "engines",
    ],
    *["results", "scheduling", "clusters", "shards", "findings", "api", "", "cli", "__main__"],
]
"""The empty name is `dpfci` itself, which hands out the names of `api`."""


def modules_in(folder):
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            path.read_bytes()
        )
        for path in sorted((ROOT / folder).rglob("*.py"))
    }


MODULES = modules_in("dpfci")


def imported(tree):
    """(module, name) for each import from the package, wherever in the file it stands."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            for alias in node.names if node.module in MODULES else []:
                whole = f"{node.module}.{alias.name}"
                yield (whole, None) if whole in MODULES else (node.module, alias.name)


IMPORTS = {name: {module for module, _ in imported(tree)} for name, tree in MODULES.items()}


def layer(module):
    return LAYERS.index([*module.split("."), ""][1])


def test_each_folder_imports_only_from_those_before_it():
    assert [(name, other) for name in IMPORTS for other in IMPORTS[name] if layer(other) > layer(name)] == []


def test_no_files_form_a_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(MODULES)


@pytest.mark.parametrize(("one", "other"), [("rows", "support"), ("support", "rows")])
def test_the_searches_know_nothing_of_each_other(one, other):
    own = [name for name in IMPORTS if name.startswith(f"dpfci.engines.{one}")]
    assert own
    assert [
        module for name in own for module in IMPORTS[name] if module.startswith(f"dpfci.engines.{other}")
    ] == []


def test_a_kernel_calls_only_code_that_its_cache_watches():
    compiled = {
        (name, node.name)
        for name, tree in MODULES.items()
        for node in tree.body
        if {ast.unparse(each) for each in getattr(node, "decorator_list", [])} & {"routine", "inlined"}
    }
    calls = [
        (name, module)
        for name, tree in MODULES.items()
        for module, each in imported(tree)
        if (module, each) in compiled
    ]
    assert calls
    assert [pair for pair in calls if layer(pair[1]) not in (layer(pair[0]), layer("dpfci.compiled"))] == []


def test_no_two_public_classes_share_a_name():
    names = Counter(
        node.name for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_only_the_table_of_kinds_knows_them_by_name():
    from dpfci.engines.kinds import KINDS

    comparing = [
        name
        for name, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.Dict | ast.Match)
        and ".status" not in ast.unparse(node)  # A Dask client can be "closed" too.
        and any(isinstance(each, ast.Constant) and each.value in KINDS for each in ast.walk(node))
    ]
    assert comparing == []


def test_the_experiments_use_one_door_to_the_kernels():
    used = {module for tree in modules_in("scripts/experiments").values() for module, _ in imported(tree)}
    inner = {module for module in used if module.startswith(("dpfci.compiled", "dpfci.engines"))}
    assert inner == {"dpfci.engines.rows.single_itemset", "dpfci.engines.options"}


def test_the_oracle_takes_nothing_from_the_package():
    assert not list(imported(ast.parse((ROOT / "tests" / "oracle.py").read_bytes())))


READERS = {name: tree for name, tree in MODULES.items() if name.startswith("dpfci.readers.")}
STAGES = ["sources", "decode", "assemble", "infer"]


def stage(module):
    return next((own for own in STAGES if module.startswith(f"dpfci.readers.{own}.")), None)


def readers_with(test):
    """The files of the readers in whose code some node passes the test."""
    return {
        name.removeprefix("dpfci.readers.")
        for name, tree in READERS.items()
        if any(map(test, ast.walk(tree)))
    }


def calls(node, *functions):
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith(functions)


def test_each_stage_of_reading_imports_only_from_those_before_it():
    def reached(name):
        return {name}.union(*(reached(other) for other in IMPORTS[name] if other in READERS))

    assert set(map(stage, READERS)) == {*STAGES, None}
    assert [
        (name, other)
        for name in filter(stage, READERS)
        for other in filter(stage, reached(name))
        if STAGES.index(stage(other)) > STAGES.index(stage(name))
    ] == []


def test_only_inference_asks_the_user():
    asking = readers_with(lambda node: calls(node, "Question", "Choice"))
    assert asking and all(name.startswith("infer.") for name in asking)


def test_decoding_goes_by_the_schema_alone():
    with_options = {
        name for name in READERS if ("dpfci.readers.options", "ReadOptions") in imported(READERS[name])
    }
    assert with_options and not {"decode", "assemble"} & set(map(stage, with_options))


def test_no_reader_looks_into_a_message():
    def looks(node):
        if isinstance(node, ast.Compare | ast.Attribute) or calls(node, "re.search", "re.match", "re.sub"):
            return any(ast.unparse(own) == "str(error)" for own in ast.iter_child_nodes(node))
        return False

    assert any(map(looks, ast.walk(ast.parse("'quote' in str(error)"))))
    assert readers_with(looks) == set()


def test_one_parser_splits_delimited_text():
    assert readers_with(lambda node: calls(node, "csv.reader", "read_csv", "open_csv")) == {
        "sources.delimited"
    }


def test_one_grammar_says_what_a_number_is():
    assert readers_with(lambda node: isinstance(node, ast.Constant) and "[eE]" in str(node.value)) == {
        "cells"
    }


def test_only_the_table_of_formats_knows_their_suffixes():
    suffixes = {".parquet", ".xlsx", ".arff", ".jsonl"}
    assert readers_with(lambda node: isinstance(node, ast.Constant) and node.value in suffixes) == {
        "sources.formats"
    }
