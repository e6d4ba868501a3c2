"""The docs' pipelines run, their links lead somewhere, and the reference follows the models."""

import os
import re
import subprocess

import pytest
import yaml

from envelope_engine.spec.reference import reference
from support import clouds, tools
from support.invalid import ONE, PRINT
from support.pipelines import ROOT, pipeline, succeed
from support.processes import BIN

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = [text for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]


def test_the_reference_follows_the_models():
    assert (ROOT / "docs" / "reference.md").read_text() == reference(), "run `make generate`"


@pytest.mark.spark
@pytest.mark.parametrize("snippet", SNIPPETS, ids=lambda text: " ".join(text.split()[:2]))
def test_each_snippet_runs(snippet, tmp_path, request, monkeypatch, webhook):
    monkeypatch.setenv("LINEAGE_TOKEN", "dummy-token")
    snippet = re.sub(r"https://(lineage|catalog)\.example\.com", webhook.url, snippet)
    if "jdbc:mysql" in snippet:
        snippet = snippet.replace("jdbc:mysql://db.example.com/shop", request.getfixturevalue("mysql").url)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if "abfss://" in snippet:
        source, lake = request.getfixturevalue("s3"), request.getfixturevalue("azure_server")
        clouds.use(monkeypatch, lake.environment())
        source.put("orders/a.csv", b"n,m\n1,2\n")
        snippet = re.sub(r"abfss://[^}]+", lake.new_prefix() / "orders", snippet)
        snippet = snippet.replace("s3://landing/orders", source / "orders")
    documents = list(yaml.safe_load_all(snippet))
    whole = documents if "kind" in documents[0] else [pipeline(**{"steps": {"a": ONE | PRINT}} | documents[0])]
    assert succeed(*whole)["progress"]["done"] > 0


@pytest.mark.cluster
def test_the_recipes_work_word_for_word(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL))
    path = os.pathsep.join([str(BIN), str(tools.installed("cluster") / "bin"), os.environ["PATH"]])
    done = subprocess.run(["bash", "-euc", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "big_sales.sql:1: this is a dbt template" in done.stderr
    for words in ("schedule: 0 5 * * *", "FROM raw_orders", "data: incoming", "The exit status is 3."):
        assert words in done.stdout
    assert "Failing rows of orders.unique.order_id" in (tmp_path / "run.html").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        destination = page.parent / path if path else page
        assert destination.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", destination.read_text(), re.MULTILINE)
            assert anchor in [
                heading.lower()
                .replace(" ", "-")
                .replace("`", "")
                .replace("'", "")
                .translate(str.maketrans("", "", "(),"))
                for heading in headings
            ]
