"""`explain`, `describe` and checkpoints on data in shards, against the same data in memory."""

import random

import pytest

import dpfci
from dpfci.shards import counting, gathering, routing
from tests.engines.model_cases import draw_model, model_database
from tests.shards.interruption import interrupted_after
from tests.shards.test_same_bits import KINDS, baskets


@pytest.mark.parametrize("kind", KINDS)
def test_explain(kind, tiny):
    absorbed = 0
    for seed in range(25):
        rng = random.Random(seed)
        if seed % 2:
            database = model_database(*draw_model(rng, 150, items=8))
        else:
            database = dpfci.Database.from_rows(baskets(rng, 300, 30), [rng.random() for _ in range(301)])
        itemset = rng.sample(database.labels.to_pylist(), rng.choice([1, 1, 2]))
        method = "poisson" if kind != "closed" and seed % 5 == 0 else "auto"
        whole, parted = (
            dpfci.explain(database, itemset, 6, 0.4, kind=kind, method=method, sharded=way)
            for way in (False, True)
        )
        assert (parted.values, parted.absorbers) == (whole.values, whole.absorbers)
        assert (parted.qualifies, parted.transactions) == (whole.qualifies, whole.transactions)
        absorbed += bool(whole.absorbers)
    assert absorbed or kind == "frequent"


def test_describe_says_the_same_of_data_that_its_sample_holds_whole(tiny):
    database = model_database(*draw_model(random.Random(5), 200, items=8))
    assert repr(dpfci.describe(database, [3, 30], sharded=True)) == repr(dpfci.describe(database, [3, 30]))


def test_describe_judges_from_a_sample_and_counts_where_that_cannot_tell(tiny, monkeypatch):
    monkeypatch.setattr(counting, "SAMPLE_ENTRIES", 25_000)
    monkeypatch.setattr("dpfci.api.sources.PART_ENTRIES", 30_000)
    monkeypatch.setattr(routing, "MOST_SHARD", 1 << 20)
    monkeypatch.setattr(routing, "WAVE_BYTES", 1 << 20)
    database = dpfci.generate("T5I3D20KP50", seed=1)
    truth = [len(dpfci.mine(database, support)) for support in (1000, 300)]
    judged, counted = dpfci.describe(database, [1000, 300], sharded=True).counts
    assert judged == (1000, pytest.approx(truth[0], rel=0.2), "about")
    assert counted == (300, truth[1], "exactly")
    assert all(each.min_support >= 500 for each in dpfci.describe(database, sharded=True).counts)


@pytest.mark.parametrize("kind", ["closed", "frequent"])
@pytest.mark.parametrize("ways", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("name", ["T4I3D600P200", "T5I3D300P12"])
def test_a_checkpoint_resumes_in_shards_or_in_memory(name, ways, kind, tiny, tmp_path, capsys):
    tiny(8_000 if "P200" in name else 1 << 30)
    database, options = (
        dpfci.generate(name, seed=3),
        {"kind": kind, "checkpoint": tmp_path / "saved", "workers": 2},
    )
    whole = dpfci.mine(database, 5, kind=kind)
    with interrupted_after(len(whole) // 2):
        dpfci.mine(database, 5, sharded=ways[0], **options)
    assert dpfci.mine(database, 5, sharded=ways[1], **options).to_arrow() == whole.to_arrow()
    assert int(capsys.readouterr().err.split("holds ")[1].split()[0].replace(",", "")) >= len(whole) // 2


def test_what_cannot_fit_is_refused_with_its_size(tiny, monkeypatch):
    monkeypatch.setattr("dpfci.api.sources.available", lambda: 2_000)
    monkeypatch.setattr(gathering, "available", lambda: 2_000)
    with pytest.raises(dpfci.RunError, match=r"the 300 rows take about .* MB .* more memory"):
        dpfci.mine(dpfci.generate("T5I3D300P12", on="items"), 5, sharded=True)
    with pytest.raises(dpfci.RunError, match=r"the \d+ rows of item .* more memory"):
        dpfci.mine(dpfci.generate("T4I3D3KP300"), 5, kind="frequent", sharded=True)
    with pytest.raises(dpfci.RunError, match="100 rows that may hold the itemset"):
        dpfci.explain([["a"]] * 100, "a", 5, kind="frequent", sharded=True)
    with pytest.raises(dpfci.InputError, match="`sharded` must be True or False"):
        dpfci.mine([["a"]], 1, sharded="yes")


@pytest.mark.parametrize("name", ["T4I3D600P200", "T5I3D300P12"])
def test_a_cluster_gives_the_same_bits(name, tiny, client):
    database = dpfci.generate(name, seed=3)
    for options in ({"kind": "closed"}, {"kind": "maximal"}, {"top_k": 20}):
        parted = dpfci.mine(database, 5, sharded=True, client=client, **options)
        assert parted.to_arrow() == dpfci.mine(database, 5, workers=1, **options).to_arrow()
    item = database.labels[int(database.item_counts.argmax())].as_py()
    assert (
        dpfci.explain(database, item, 5, sharded=True, client=client).transactions
        == dpfci.explain(database, item, 5).transactions
    )


def test_rules_outlive_the_cluster_and_notice_changed_data(tiny, tmp_path):
    from distributed import Client, LocalCluster

    from tests.clusters.farm import LOOPBACK

    path = tmp_path / "rows.txt"
    dpfci.generate("T4I3D600P50", seed=3, output=path)
    expected = list(dpfci.mine(path, 5).rules(0.3, min_rule_probability=0))
    with LocalCluster(n_workers=1, **LOOPBACK) as cluster, Client(cluster, set_as_default=False) as client:
        first, second = (dpfci.mine(path, 5, sharded=True, client=client) for _ in range(2))
        formed = [
            dpfci.mine_rules(path, 5, min_confidence=0.3, min_rule_probability=0, sharded=True, client=client)
        ]
    formed += [
        result.rules(0.3, min_rule_probability=0)
        for result in (first, dpfci.mine(dpfci.read(path), 5, sharded=True))
    ]
    assert len(expected) > 5 and all(list(rules) == expected for rules in formed)
    path.write_text(path.read_text() + "1 2 : 0.5\n")
    with pytest.raises(dpfci.InputError, match="has changed since it was mined"):
        second.rules(0.3)
