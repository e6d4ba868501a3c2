"""The run's page, in a real browser."""

from pathlib import Path

import pytest
from selenium.webdriver.common.by import By

from support.browser import firefox
from support.invalid import ONE
from support.pipelines import check, command, metric, pipeline, read, run, save, sql, target, write

HOSTILE = """</td></svg><script>document.title='owned'</script><img src=x onerror=alert(1)>"' {{7*7}}"""


@pytest.fixture(scope="module")
def browser(refusing_port):
    with firefox(refusing_port) as driver:
        yield driver


def texts(browser, selector):
    return [each.get_attribute("textContent").strip() for each in browser.find_elements(By.CSS_SELECTOR, selector)]


def test_the_page_shows_failures_first_the_graph_trends_and_hostile_text(browser):
    quality = {
        "history.path": "history",
        "metrics": [metric(HOSTILE, "NULL_VALUES", "a", "n", keys=["name"]), metric("rows", "ROW_COUNT", "a")],
        "checks": [
            check("fine", "GREATER_THAN", "rows", 0),
            check(HOSTILE, "EQUAL_TO", HOSTILE, 0, description=HOSTILE + "w" * 500),
        ],
    }
    step = HOSTILE.replace(".", " ")
    save(pipeline({"a": read("a.csv"), step: sql("SELECT * FROM a WHERE n = '1'", "a") | write()}, quality=quality))
    for day in range(1, 4):
        Path("a.csv").write_text('name,n\n"{}",\n'.format(HOSTILE.replace('"', '""')) + "b,1\n" * day)
        assert command("run", "--date", f"2026-01-0{day}", "--html", "page.html").exit_code == 0
    browser.get(Path("page.html").absolute().as_uri())
    assert browser.title == "test: Succeeded"
    assert texts(browser, "script, img, link, iframe, [src], [href]") == []
    assert texts(browser, "h2")[:3] == ["Failed checks", "Steps", "Metrics"]
    assert texts(browser, ".problem h3") == texts(browser, ".problem td") == [HOSTILE]
    assert [text.split(" · ")[0] for text in texts(browser, ".graph text:not(.name)")] == ["4 rows", "3 rows"]
    assert len(texts(browser, ".graph path")) == 1
    points = browser.find_elements(By.CSS_SELECTOR, ".card:nth-child(2) circle")
    assert [point.get_attribute("textContent") for point in points] == [f"2026-01-0{n}: {n + 1}" for n in (1, 2, 3)]
    assert points[0].rect["y"] > points[1].rect["y"] > points[2].rect["y"]
    assert browser.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")


def test_a_target_writes_the_page_of_a_failed_run_without_its_secret(browser, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "very-secret")
    watching = target(type="CHECKS", config={"path": "dq", "html": True})
    assert run(pipeline({"a": read("${API_TOKEN}.csv") | write()}), watching, run_id="one")["status"] == "Failed"
    browser.get(Path("dq/CHECKS-one.html").absolute().as_uri())
    assert texts(browser, ".error")[0].startswith("step 'a': there is no file at ${API_TOKEN}.csv")
    assert "very-secret" not in browser.page_source


def test_an_invalid_pipeline_replaces_an_earlier_page():
    for step, status in ((ONE | write(), "Succeeded"), (ONE, "Failed")):
        command("run", save(pipeline({"a": step})), "--html", "page.html")
        assert f": {status}</title>" in Path("page.html").read_text()


@pytest.mark.soak
def test_the_chart_of_a_usual_check_has_its_band_and_the_outlier_lies_outside(browser):
    save(pipeline({"a": {"sql": "SELECT '<b>' AS g FROM range(${n})", "checks": [{"usual": {"by": "g"}}]}}))
    for day in range(1, 25):
        page = ["--html", "page.html"] * (day == 24)
        command("run", "--date", f"2026-01-{day:02}", "-p", f"n={500 if page else 1000 + day % 3}", *page)
    browser.get(Path("page.html").absolute().as_uri())
    band, last = (browser.find_elements(By.CSS_SELECTOR, f".problem {each}")[-1].rect for each in ("polygon", "circle"))
    assert 0 < band["height"] < last["y"] - band["y"]
    assert texts(browser, ".problem:not(.error) p")[0].startswith("1 of 1 group(s) failed. g=<b>: 500 row(s), outside")
