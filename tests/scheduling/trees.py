"""A small pure-Python Search over a made-up tree, whose answer is known by plain recursion."""

import os
import random
import signal
import time
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from dpfci.clusters.execution import Execution
from dpfci.engines.protocol import Fork, Found, Ordering, WalkResult
from dpfci.scheduling.open_shards import InOtherShard
from dpfci.scheduling.running import run


@dataclass
class Tree:
    """Every node is reported, as its own prefix. `shape` sets how many branches a node has."""

    width: int
    shape: str = "lattice"
    seed: int = 0
    node_work: int = 1_000_000
    node_seconds: float = 0.0

    ordering = Ordering("first", "made up")

    def fork(self, path):
        return Fork(np.array(path, np.int32), np.arange(self.branches(path), dtype=np.int32))

    def branches(self, node):
        if not node:
            return self.width
        if self.shape == "lattice":  # All subsets: the first branch has half of the work.
            return self.width - sum(node) - len(node)
        if self.shape == "even":  # 85 nodes to a branch of the root.
            return 4 * (len(node) < 4)
        if self.shape == "lopsided":  # The first branch has nearly all of it.
            return 0 if node[0] else self.width - sum(node) - len(node)
        return random.Random(f"{self.seed}{node}").choice([0, 0, 1, 2, 3, 7]) if len(node) < 5 else 0

    def nodes(self, node=()):
        for branch in range(self.branches(node)):
            yield (*node, branch)
            yield from self.nodes((*node, branch))

    def visit(self, node, cancel):
        if self.node_seconds:
            time.sleep(self.node_seconds)

    def walk(self, stretch, budget, cancel):
        node, stop = stretch
        assert all(node[depth] < self.branches(node[:depth]) for depth in range(len(node))) or node >= stop
        visited = []
        while node < stop and not cancel[0] and (not visited or len(visited) * self.node_work < budget):
            self.visit(node, cancel)
            visited.append(node)
            node = (*node, 0)
            while len(node) > 1 and node[-1] >= self.branches(node[:-1]):
                node = (*node[:-2], node[-2] + 1)
        offsets = np.cumsum([0, *map(len, visited)], dtype=np.int32)
        items = np.array([branch for each in visited for branch in each], np.int32)
        found = Found(offsets, items, {"count": np.array([sum(each) for each in visited], np.int64)})
        widths = tuple(self.branches(node[:depth]) for depth in range(len(node)))
        return WalkResult(
            found, min(node, stop), widths if node < stop else (), len(visited) * self.node_work
        )


@dataclass
class FaultyTree(Tree):
    """Fails at one node, the first `times` times that any process comes to it. `log` counts them."""

    log: Path = None
    fault: str = "raise"
    at: tuple = (1, 1)
    times: int = 1000

    def visit(self, node, cancel):
        super().visit(node, cancel)
        if node != self.at or self.faults() >= self.times:
            return
        with self.log.open("a") as file:
            file.write("x")
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "raise":
            raise ZeroDivisionError("a made-up fault")
        while not cancel[0]:
            time.sleep(0.01)
        self.log.with_suffix(".cancelled").touch()

    def faults(self):
        return len(self.log.read_text()) if self.log.exists() else 0


def rows(found):
    itemsets = [tuple(part.tolist()) for part in np.split(found.items, found.offsets[1:])[:-1]]
    assert found.columns["count"].tolist() == [sum(itemset) for itemset in itemsets]
    return itemsets


@dataclass
class ListSink:
    """Keeps the rows, and calls `on_add(sink)` after each piece."""

    on_add: object = None
    data_hash: str = "abc"
    options: dict = field(default_factory=lambda: {"min_support": 2})
    rows: list = field(default_factory=list)
    part_writer = None

    @property
    def provenance(self):
        return SimpleNamespace(data_hash=self.data_hash, options=self.options)

    def has_hash(self, stored):
        return stored == self.data_hash

    def holds(self, part):
        return False

    def add(self, found):
        self.rows += rows(found)
        if self.on_add:
            self.on_add(self)


@dataclass
class Shard:
    """Answers for a range of a tree's prefixes, and for no others. `log` notes who walks in it.

    It also knows the `shared` nodes, whose branches lie in several shards. The top has no range.
    """

    tree: Tree
    start: tuple
    stop: tuple
    shared: set
    log: Path = None

    width = property(lambda self: self.tree.width)
    ordering = Tree.ordering

    def walk(self, stretch, budget, cancel):
        assert stretch.start == stretch.stop or self.start <= stretch.start < stretch.stop <= self.stop
        if self.log:
            with self.log.open("a") as file:
                print(os.getpid(), *self.start, file=file)
        return self.tree.walk(stretch, budget, cancel)

    def fork(self, path):
        if path not in self.shared:
            if self.start == self.stop:
                raise InOtherShard(path)
            assert self.start <= path
            assert (*path[:-1], path[-1] + 1) <= self.stop or path[-1] + 1 == self.tree.branches(path[:-1])
        return self.tree.fork(path)


@dataclass
class ToyShards:
    """Cuts a tree into shards, which `submit` makes. `events` gets each opening and closing."""

    tree: Tree
    starts: list
    submit: object
    limit: int = 2
    log: Path = None
    make: object = Shard
    events: list = field(default_factory=list)
    opened: dict = field(default_factory=dict)

    @property
    def top(self):
        return Shard(self.tree, (0,), (0,), self.shared)

    @property
    def shared(self):
        return {start[:depth] for start in self.starts for depth in range(len(start))}

    def most_open(self, executor):
        return self.limit

    def open(self, index):
        assert index not in self.opened
        assert len(self.opened) < self.limit
        self.events.append(("open", index))
        start, stop = [*self.starts, (self.tree.width,)][index : index + 2]
        self.opened[index] = self.submit(self.make, self.tree, start, stop, self.shared, self.log)
        return self.opened[index]

    def watching(self, executor_factory):
        """Wrap a factory, so that a shard counts as closed once the executor stops tracking it."""

        def watched(job):
            executor = executor_factory(job)
            untrack = executor.untrack

            def close(future):
                untrack(future)
                (index,) = (index for index, each in self.opened.items() if each is future)
                self.events.append(("close", index))
                del self.opened[index]

            executor.untrack = close
            return executor

        return watched


def mined(tree, sink=None, **execution):
    """`tree` may be `ToyShards`."""
    tree, shards = (tree.top, tree) if isinstance(tree, ToyShards) else (tree, None)
    sink = sink or ListSink()
    how = Execution(**execution)
    factory = shards.watching(how.executor_factory) if shards else how.executor_factory
    run(tree, sink, factory, how.checkpoint, how.progress, shards)
    return sink.rows
