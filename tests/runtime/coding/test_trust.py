import json
from pathlib import Path

import pytest

from otari_guardrails.runtime.coding.delegates.verifiers import TrustStore, trusted_script
from otari_guardrails.vm.program import Gate

GATE = Gate(id="g", verifier="./v.sh")
CONTENT = b"#!/bin/sh\nexit 0\n"


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "v.sh"
    path.write_bytes(CONTENT)
    path.chmod(0o755)
    return path


@pytest.fixture
def store(script):
    store = TrustStore(str(script.parent))
    store.trust({"v.sh": CONTENT})
    return store


def test_trust_is_for_one_repository(store, script, tmp_path):
    assert trusted_script(store.root, GATE) == (str(tmp_path) + "/./v.sh", None)
    (tmp_path / "other").mkdir()
    script.rename(tmp_path / "other" / "v.sh")
    path, notice = trusted_script(str(tmp_path / "other"), GATE)
    assert path is None and "otari hook trust" in notice


@pytest.mark.parametrize("change", [lambda p: p.write_text("new"), Path.unlink, lambda p: p.chmod(0o644)])
def test_the_kept_copy_stands_in_unless_it_is_damaged(store, script, change):
    change(script)
    path, notice = trusted_script(store.root, GATE)
    assert path.startswith(store.folder) and Path(path).read_bytes() == CONTENT and "otari hook trust" in notice
    Path(path).write_text("other")
    path, notice = trusted_script(store.root, GATE)
    assert path is None and "damaged" in notice


@pytest.mark.parametrize(
    "damage", [b"", b"\xff", b"[]", {"format": 2}, {"root": "/"}, {"scripts": []}, {"scripts": {"v.sh": "../x"}}]
)
def test_a_damaged_record_trusts_nothing_until_it_is_written_again(store, damage):
    record = Path(store.record_path)
    record.write_bytes(json.dumps(json.loads(record.read_text()) | damage).encode() if type(damage) is dict else damage)
    path, notice = trusted_script(store.root, GATE)
    assert path is None and "trust record" in notice
    store.trust({"v.sh": CONTENT})
    assert trusted_script(store.root, GATE)[1] is None


def test_records_are_private_and_old_copies_are_removed(store, home):
    store.trust({"v.sh": b"second"})
    assert [path.read_bytes() for path in home.rglob("v.sh")] == [b"second"]
    assert {path.stat().st_mode & 0o077 for path in home.rglob("*")} == {0}
    Path(store.record_path).chmod(0o666)
    assert trusted_script(store.root, GATE)[0] is None
