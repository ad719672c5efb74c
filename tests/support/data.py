"""The behaviour tables, and the public data sets that some tests measure against."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PUBLIC_DATA = Path(os.environ.get("OTARI_TEST_DATA", ROOT.parent / "shared" / "data"))


def cases(name):
    """The rows of a table in `tests/cases`, as pytest parameters."""
    rows = json.loads((ROOT / "tests" / "cases" / f"{name}.json").read_text(encoding="utf-8"))
    return [pytest.param(row, id=row["name"]) for row in rows]


def public_data(name):
    """The path of a public data set. These are other people's work, so a test skips where one is absent."""
    path = PUBLIC_DATA / name
    if not path.exists():
        pytest.skip(f"the public data set `{name}` is absent; point OTARI_TEST_DATA at a folder that holds it")
    return path
