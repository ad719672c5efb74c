import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otari_guardrails.compiler import PolicyError, compile_policy
from otari_guardrails.runtime import Guard
from otari_guardrails.vm.match import engine as fused
from otari_guardrails.vm.match import patterns
from otari_guardrails.vm.match.engine import RegexSet
from tests.support import naive
from tests.support import strategies as some
from tests.support.data import public_data
from tests.support.policies import KEY, guard_of, regex


def matcher_of(pattern):
    return compile_policy({"checks": [regex(pattern)]}).scanners.pattern(0)


def spans(pattern, text):
    return list(matcher_of(pattern).spans(text, patterns.Budget(len(text))))


def matched(pattern, text):
    hits = guard_of(regex(pattern)).output_sync(text).hits
    return text[slice(*hits[0].span)] if hits else None


@given(some.patterns, st.lists(some.texts, min_size=3, max_size=3), st.sampled_from([1, 2, 512]))
def test_every_match_is_the_naive_one_whatever_the_window(pattern, texts, window):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(patterns, "_WINDOW", window)
        for text in texts:
            expected = naive.regex_spans(pattern, text)
            assert spans(pattern, text) == expected
            assert matcher_of(pattern).search(text) == (expected[0] if expected else None)


@given(some.configs("tool_use", some.text_rules, ["block"]), some.json_values, st.sampled_from([1, 6, 12]))
def test_the_cold_path_changes_no_verdict(config, value, head_bits):
    with some.short_heads(head_bits), pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused, "_FEW_PATTERNS", 0)
        guard = Guard(compile_policy(config))
        cold, *_, warm = (guard.tool_use_sync("t", value).hits for _ in range(fused._COLD_SCANS + 1))
    assert cold == warm


def applicable(row):
    return row.get("unicode", True) and row.get("utf8", True) and not {"anchored", "bounds", "search-kind"} & set(row)


def test_the_rust_regex_test_data():
    rows = [
        row for file in public_data("regex").glob("*.toml") for row in tomllib.loads(file.read_text("utf-8"))["test"]
    ]
    rows = list(filter(applicable, rows))
    wrong = []
    for row in rows:
        pattern = ("(?i)" if row.get("case-insensitive") else "") + (row["regex"] or "(?:)")
        text = row["haystack"].encode().decode("unicode_escape") if row.get("unescape") else row["haystack"]
        found = []
        for start, end in spans(pattern, text):
            # That library does not report an empty match where the last match ended.
            if start < end or not found or found[-1][1] != len(text[:end].encode()):
                found.append([len(text[:start].encode()), len(text[:end].encode())])
        expected = [match[0] if isinstance(match[0], list) else match for match in row["matches"]]
        if found[: row.get("match-limit")] != expected or (matched(pattern, text) is None) != (not found):
            wrong.append((row["name"], pattern, text, found))
    assert len(rows) > 250
    assert wrong == []


def test_the_gitleaks_patterns_compile_in_one_policy():
    rules = json.loads(public_data("gitleaks-patterns.json").read_text())
    program = compile_policy({"checks": [regex(rule["regex"], id=rule["id"]) for rule in rules]})
    assert len(program.checks) == 221
    assert all(program.scanners.pattern(i).search("café") is None for i in range(len(program.patterns)))
    assert not Guard(program).output_sync("Nothing to see here.").hits
    hits = Guard(program).output_sync(f"naïve {KEY[:-7]}ABCDEFG").hits
    assert [hit.check_id for hit in hits] == ["aws-access-token"]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("a{1001}", "a" * 1000, None),
        ("a{1001}", "a" * 1002, "a" * 1001),
        ("(?:a{50}){50}b", "é" + "a" * 2501 + "b", "a" * 2500 + "b"),
        ("(?:ab|a){2,1200}?c", "ab" * 1100 + "c", "ab" * 1100 + "c"),
        ("^x{3,2500}$", "x" * 2501, None),
        (r"\bмир\b", "это мир", "мир"),
        (r"\bмир\b", "мирный", None),
        (r"(?m)^\<\w+\>$", "two words\nété", "été"),
        (r"(?mR)^b$", "a\r\nb\r\n", "b"),
        (r"(?-u:\b)x", "éx", "x"),
        (r"\bx", "éx", None),
        (r"a.b", "a\ud800b", "a\ud800b"),
        (r"\s", "\x1c", None),
        (r"\b" + "".join(map(chr, range(0x4E00, 0x4F00))), "".join(map(chr, range(0x4E00, 0x4F00))), ...),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_corners_of_the_dialect(pattern, text, expected):
    assert matched(pattern, text) == (text if expected is ... else expected)


@pytest.mark.parametrize("pattern", [r"(?m)^.*\>", r"(?m)^a(?R)$", r"\ba(?-u:\b)"])
def test_a_corner_that_cannot_run_exactly_is_refused(pattern):
    with pytest.raises(PolicyError, match="cannot run"):
        matcher_of(pattern)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [(r'grep(?:"[^"]*"|[^;])*\.env', "grep " + '"a" ' * 30), ("(?i)[a-z_]*token=", "a" * 100_000)],
    ids=["exponential", "quadratic"],
)
def test_patterns_that_wedge_a_backtracking_engine(pattern, text):
    assert matched(pattern, text) is None
    assert matcher_of(pattern).search(text) is None


def test_a_set_too_large_for_re2_is_split(monkeypatch):
    monkeypatch.setattr("otari_guardrails.vm.match.engine.MIB", 4096)
    sources = [f"x{n}y{{200}}" for n in range(100)]
    patterns = RegexSet(sources)
    assert patterns._halves
    assert sorted(patterns.matching(b"x3" + b"y" * 200 + b" x97" + b"y" * 200)) == [3, 97]
