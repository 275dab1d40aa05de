"""The HTML report, in a real browser. Without Chromium on the PATH these are skipped, but never in CI."""

import csv
import itertools
import os
import re
import shutil

import pytest

import dpfci
from dpfci.results import report
from dpfci.wording import printable
from tests.api.test_table import MAKERS, items
from tests.correction.worlds import scored
from tests.results.samples import AWKWARD, Sample

MARKUP = ["</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "<!--", "{{ 7 * 7 }}", "-1+1"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not (program or os.environ.get("DPFCI_NEEDS_BROWSER")):
        pytest.skip("Chromium is not installed")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a table's report with no network. Any error, dialog or further request fails the test."""
    context, faults = browser.new_context(offline=True), []

    def open_report(table, **options):
        table.write(tmp_path / "report.html", **options)
        page = context.new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, faults.append)
        page.on("request", lambda own: own.url.endswith("/report.html") or faults.append(own))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_report
    context.close()
    assert faults == []


def shown(page):
    texts = "rows => rows.map(row => [...row.querySelectorAll('.item')].map(item => item.textContent))"
    return list(map(set, page.eval_on_selector_all("tbody tr", texts)))


def saved(page, tmp_path):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as CSV").press("Enter")
    download.value.save_as(tmp_path / "saved.csv")
    return list(dpfci.read_result(tmp_path / "saved.csv"))


@pytest.mark.parametrize("name", MAKERS)
def test_every_table_has_a_report_that_explains_it(name, opened, tmp_path):
    table = MAKERS[name]()
    page, rows = opened(table), list(table.top(len(table)))
    assert shown(page) == list(map(items, rows[:50])) and saved(page, tmp_path) == rows
    about = page.inner_text("#about")
    assert table.provenance.definition in about and table.provenance.reading in about
    assert page.locator("dt").all_inner_texts() == page.locator("th").all_inner_texts()
    assert page.locator("dd").count() == len(table.columns)


def test_rows_are_searched_narrowed_filtered_and_sorted(opened, tmp_path):
    table = Sample(["Whole Milk", "milky way", "rye bread", "eggs", "tea"], size=120).result()
    page, rows = opened(table), list(table.top(120))
    page.get_by_role("button", name="Next").click()
    assert shown(page) == list(map(items, rows[50:100]))
    page.get_by_label("Search by item").fill("MILK bre")
    rows = [row for row in rows if "rye bread" in items(row) and items(row) & {"Whole Milk", "milky way"}]
    assert shown(page) == list(map(items, rows)) and f"of {len(rows)}," in page.inner_text("#status")
    page.locator("#nodes").get_by_text("milky way").click()
    page.get_by_text("Filter by value").click()
    page.get_by_label("expected support at least").fill("100")
    page.get_by_label("probability at most").last.fill("0.9")
    page.get_by_role("button", name="count").click()
    rows = [
        r
        for r in rows
        if "milky way" in items(r) and r["expected_support"] >= 100 and r["probability"] <= 0.9
    ]
    rows.sort(key=lambda row: -row["count"])
    assert len(rows) > 4 and saved(page, tmp_path) == rows
    page.get_by_role("button", name="count").click()
    page.get_by_label("method", exact=True).select_option(rows[0]["method"])
    assert saved(page, tmp_path) == [row for row in rows[::-1] if row["method"] == rows[0]["method"]]
    page.get_by_role("button", name="Show all").click()
    assert saved(page, tmp_path) == list(table.top(120))


def test_the_graph_joins_the_items_that_share_a_row(opened):
    table = Sample([f"i{number}" for number in range(12)], size=9).result()
    page = opened(table)
    nodes = page.locator("#nodes .item").all_inner_texts()
    arcs = [own.get_attribute("d").split() for own in page.locator("#arcs path").all()]
    ends = [(float(arc[1]), float(arc[1]) + float(arc[-1])) for arc in arcs]
    assert {frozenset(nodes[int(end // 26)] for end in own) for own in ends} == {
        frozenset(pair) for row in table for pair in itertools.combinations(row["itemset"], 2)
    }


@pytest.mark.parametrize("labels", [AWKWARD + MARKUP, [-1, 7, 2**62 + 1]])
def test_labels_stay_text_in_the_page_and_in_the_saved_file(labels, opened, tmp_path):
    table = Sample(labels).result()
    table.note = MARKUP[0]
    page, rows = opened(table, title=MARKUP[1]), list(table.top(50))
    assert shown(page) == [{printable(str(item)) for item in row["itemset"]} for row in rows]
    assert page.inner_text("h1") == page.title() == MARKUP[1] and page.locator("img").count() == 0
    assert saved(page, tmp_path) == rows
    with open(tmp_path / "saved.csv", encoding="utf-8-sig", newline="") as file:
        assert [line[0] for line in csv.reader(file) if re.match(r"[-=+@\t\r]", line[0])] == []


def test_it_works_by_keyboard_in_a_narrow_window(opened):
    table = Sample(["a" * 150, "b", "c"], size=30).result()
    page = opened(table)
    page.set_viewport_size({"width": 340, "height": 600})

    def press(text):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return page.keyboard.press("Enter")
        raise AssertionError(f"the keyboard does not reach {text}")

    press("Filter by value")
    press("count")
    press("b")
    assert shown(page) == list(map(items, table.filter(include="b").sort("count", descending=True)))
    page.keyboard.press("Enter")
    assert len(shown(page)) == 30 and page.evaluate("document.documentElement.scrollWidth") <= 340


def test_past_its_limit_it_holds_the_leading_rows_and_says_so(opened, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_ROWS", 7)
    sample = Sample()
    page = opened(sample.result())
    assert saved(page, tmp_path) == sorted(sample.rows, key=lambda row: -row["expected_support"])[:7]
    assert "only the 7 leading rows, by expected support" in page.inner_text("#limit")
    assert opened(sample.result()[:7]).locator("#limit").count() == 0
    assert opened(sample.result()[:0]).inner_text("#status") == "There are no rows."


def test_it_holds_no_path_and_no_transaction(tmp_path):
    for name, frame in zip(("private-scores.csv", "private-truth.csv"), scored(0, records=600), strict=True):
        frame.assign(id=[f"patient-{number}" for number in frame.id]).to_csv(tmp_path / name, index=False)
    (tmp_path / "private-groups.txt").write_text("a\nb\n" * 300)
    data, options = tmp_path / "private-scores.csv", {"truth": tmp_path / "private-truth.csv"}
    options |= {"output": tmp_path / "private.html", "title": "Labels"}
    for make in (
        lambda: dpfci.discover(data, **options),
        lambda: dpfci.mine(data, 20, checkpoint=tmp_path / "private-saved", **options),
        lambda: dpfci.contrast(data, tmp_path / "private-groups.txt", 20, alpha=1, **options),
    ):
        assert len(make())
        text = options["output"].read_text()
        assert "l000" in text and not re.search(f"private|patient|{tmp_path.name}", text)
    with pytest.raises(dpfci.InputError, match="is a report"):
        dpfci.read_result(options["output"])
