"""The docs' pipelines run, their links lead somewhere, and the reference follows the models."""

import re

import pytest
import yaml

from envelope_engine.spec.reference import reference
from support.invalid import ONE, PRINT
from support.pipelines import ROOT, pipeline, succeed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = [text for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)]


def test_the_reference_follows_the_models():
    assert (ROOT / "docs" / "reference.md").read_text() == reference(), "run `make generate`"


@pytest.mark.spark
@pytest.mark.parametrize("snippet", SNIPPETS, ids=lambda text: " ".join(text.split()[:2]))
def test_each_snippet_runs(snippet, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    documents = list(yaml.safe_load_all(snippet))
    whole = documents if "kind" in documents[0] else [pipeline(**{"steps": {"a": ONE | PRINT}} | documents[0])]
    assert succeed(*whole)["progress"]["done"] > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        destination = page.parent / path if path else page
        assert destination.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", destination.read_text(), re.MULTILINE)
            assert anchor in [
                heading.lower().replace(" ", "-").replace("`", "").replace("'", "") for heading in headings
            ]
