"""The manual says what the code does."""

import pytest

from scripts.generate_docs import DOCS, REGION, refreshed, regions

PAGES = {str(path.relative_to(DOCS)): path.read_text(encoding="utf-8") for path in sorted(DOCS.rglob("*.md"))}


@pytest.mark.parametrize("name", PAGES)
def test_generated_tables_are_current(name):
    assert refreshed(PAGES[name]) == PAGES[name], "run `make generated`"


def test_every_generated_table_is_on_a_page():
    assert {match[2] for page in PAGES.values() for match in REGION.finditer(page)} == set(regions())
