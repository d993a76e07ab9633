import os
import shutil
from dataclasses import replace
from statistics import mean

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from pes_ros.bench.grid import BenchmarkGrid
from pes_ros.bench.paper_results import PAPER_SUCCESS_PERCENT
from pes_ros.bench.results import ResultRow, get_video_path, read_rows, save_row
from pes_ros.bench.tables import ProtocolTables
from pes_ros.cli.main import main
from pes_ros.vision.video_writer import write_video

MARKUP_TEXT = (
    "<img src=x onerror=\"document.title='run'\"></title><script>alert(1)</script> $\\é$ &amp;"
)
BROWSER_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


def create_rows(grid, **successes_by_method):
    """Return a row of 50 episodes for every cell of `grid`."""
    return [
        ResultRow(
            **vars(cell),
            episodes=50,
            successes=successes_by_method.get(cell.method, 0),
            first_start=0,
            demonstrations=1,
            steps=1,
            code="",
        )
        for cell in grid.create_evaluation_jobs({})
    ]


def get_row_texts(table, heading):
    return [entry.text for entry in dict(table.rows)[heading]]


@pytest.mark.parametrize(
    ("method", "expected_means"),
    [("pes", [98, 92.4, 76.7, 92.6, 60.7]), ("devin", [32.3, 18.9, 13.9, 7.9, 3.2])],
)
def test_paper_results_reproduce_the_papers_means(method, expected_means):
    means = [
        mean(value for key, value in PAPER_SUCCESS_PERCENT.items() if key[:2] == (task, method))
        for task in ("push", "lift", "can", "stack", "door")
    ]
    assert means == pytest.approx(expected_means, abs=0.06)


def test_mean_requires_both_slots_of_all_its_cells():
    rows = create_rows(BenchmarkGrid(), whitened=45)
    assert get_row_texts(ProtocolTables(rows).create_mean_table(), "whitened") == ["90.0"] * 6
    missing_key = ("can", "blur", "scene")
    tables = ProtocolTables(
        [row for row in rows if (row.task, row.change, row.slot) != missing_key]
    )
    means = get_row_texts(tables.create_mean_table(), "whitened")
    assert means[2::3] == ["5 of 6 run", "29 of 30 run"]
    cells = get_row_texts(tables.create_task_table("can"), "whitened")
    assert cells[1:3] == ["90 (83-94)", "not run"]


@pytest.mark.parametrize(("slot", "mark"), [("both", "†"), ("scene", "‡"), (None, "")])
def test_cell_that_a_blind_policy_solves_is_marked(slot, mark):
    rows = [
        replace(row, successes=40) if (row.method, row.slot) == ("blind", slot) else row
        for row in create_rows(BenchmarkGrid(task=("door",)), whitened=50, blind=39)
    ]
    table = ProtocolTables(rows).create_task_table("door")
    assert get_row_texts(table, "whitened")[0] == f"100{mark} (96-100)"


def test_additional_seeds_get_a_separate_table_and_do_not_change_the_means():
    rows = create_rows(BenchmarkGrid(task=("stack",)), whitened=50)
    rows += create_rows(BenchmarkGrid(task=("stack",), change=("fisheye",), seed=(1,)), whitened=25)
    tables = ProtocolTables(rows)
    assert get_row_texts(tables.create_mean_table(), "whitened")[3] == "100.0"
    (seed_table,) = tables.create_seed_tables()
    assert get_row_texts(seed_table, "whitened") == ["100 (96-100)", "50 (40-60)"]


def test_saved_row_replaces_only_its_own_cell(tmp_path):
    first, second, *_ = create_rows(BenchmarkGrid())
    updated = replace(first, successes=7)
    for row in (first, second, updated):
        save_row(tmp_path / "results.json", row)
    assert set(read_rows(tmp_path / "results.json")) == {updated, second}


@pytest.fixture
def browser():
    browser_path = shutil.which("chromium")
    driver_path = shutil.which("chromedriver")
    if not (browser_path and driver_path):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser_path
    for flag in BROWSER_FLAGS:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as browser:
        yield browser


def test_report_is_self_contained_and_escapes_text_in_a_browser(tmp_path, browser):
    results_path = tmp_path / "data/results.json"
    report_path = tmp_path / "report.html"
    rows = create_rows(BenchmarkGrid(task=("lift",), change=("blur",)), whitened=49)
    markup_rows = [
        replace(row, task=MARKUP_TEXT, change=MARKUP_TEXT, protocol=MARKUP_TEXT)
        for row in rows[1:3]
    ]
    for row in rows + markup_rows:
        save_row(results_path, row)
    write_video(np.zeros((5, 64, 64, 3), np.uint8), get_video_path(results_path, rows[1].cell), 20)
    options = ["--out", str(results_path), "--report", str(report_path), "--title", MARKUP_TEXT]
    assert main(["bench", "--report-only", *options]) == 0
    shutil.rmtree(results_path.parent)

    browser.get(report_path.as_uri())
    assert browser.title == browser.find_element("tag name", "h1").text == MARKUP_TEXT
    captions = [element.text for element in browser.find_elements("tag name", "caption")]
    assert "lift" in captions and MARKUP_TEXT in captions
    cells = [element.text for element in browser.find_elements("tag name", "td")]
    assert "98 (93-99)\nscene 49/50, wrist 49/50" in cells and "not run" in cells
    assert not browser.find_elements("tag name", "script")
    widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 2 and all(widths)
    browser.execute_script("document.querySelector('video').play()")
    is_playing_script = "return document.querySelector('video').currentTime > 0"
    WebDriverWait(browser, 30).until(lambda _: browser.execute_script(is_playing_script))
    assert browser.get_log("browser") == []
