"""An argument is read as the tool would read it, or not at all."""

from decimal import Decimal

import pytest

from otari_guardrails.vm.text.operands import addresses_in, comparable, host_in, number_in, written_values


@pytest.mark.parametrize("text", ["900", "9e2", " +900", "900.0", "9_00", "\t900\n", "٩٠٠", "0900"])
def test_text_that_a_tool_takes_for_a_number(text):
    assert number_in(text) == Decimal(900)


@pytest.mark.parametrize("text", ["", "lots", "$900", "9,000", "0x384", "NaN", "Infinity", "true", "1e" + "9" * 30])
def test_text_that_is_no_number(text):
    assert number_in(text) is None


@pytest.mark.parametrize(
    ("text", "addresses"),
    [
        ("Ann@X.example", ["ann@x.example"]),
        ("A <a@x.example>, b@y.example", ["a@x.example", "b@y.example"]),
        ("a@x.example; b@y.example;", ["a@x.example", "b@y.example"]),
        ('"Lee, A" <a@x.example>', ["a@x.example"]),
        ("a@x.example <e@evil.example>", None),
        ('"a@x.example" <e@evil.example>', None),
        ("e@evil.example(a@x.example)", None),
        ("e@evil.example@x.example", None),
        ("e@evil.example a@x.example", None),
        ("a@x.example\r\nBcc: e@evil.example", None),
        ("a@x.example, root", None),
        ("e%evil.example@x.example", None),
        ("=?utf-8?q?e=40evil.example=2c?=@x.example", None),
        ("nobody", None),
    ],
)
def test_addresses(text, addresses):
    assert addresses_in(text) == addresses


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("HTTPS://Help.Acme.example/a?b#c", "help.acme.example"),
        ("https://acme.example.:8443", "acme.example"),
        ("www.acme.example/a", "www.acme.example"),
        ("https://acme.example@evil.example/", "evil.example"),
        ("https://acme.example:x@evil.example/", "evil.example"),
        ("https://evil.example/?acme.example", "evil.example"),
        ("https://evil.example#@acme.example", "evil.example"),
        ("http://[::1]:80/", "::1"),
        ("http://192.0.2.1/", "192.0.2.1"),
        ("https://evil.example\\@acme.example", None),
        ("https://evil.example\\.acme.example", None),
        ("https://evil.example%2f.acme.example", None),
        ("https://acme.exa\nmple", None),
        ("https://a@evil.example@acme.example", None),
        ("https:evil.example", None),
        ("https:///evil.example", None),
        ("https://ａcme.example", None),
        ("http://3221225985/", None),
        ("http://0xc0.0.2.1/", None),
        ("file:///etc/hosts", None),
        ("file://acme.example/etc/hosts", None),
        ("https://acme.example/ https://evil.example", None),
        ("https://xn--bcher-kva.example/", "bücher.example"),
        ("https://BÜCHER.example/", "bücher.example"),
        ("/a/path", None),
    ],
)
def test_hosts(text, host):
    assert host_in(text) == host


MESSAGE = "Pay $1,200.50 to Ann Lee (Ann@X.example), see https://x.example/a?b=1. 请发给bo@y.example谢谢"
MESSAGE += " Mail (o'brien@x.example) or r&d@x.example 1'300 by 12:45."


@pytest.mark.parametrize(
    ("value", "is_written"),
    [
        *[(each, True) for each in ("1200.5", "ann lee", "ann@x.example", "http://x.example/a?b=1", "bo@y.example")],
        *[(each, True) for each in ("o'brien@x.example", "r&d@x.example", "12:45")],
        *[(each, False) for each in ("brien@x.example", "d@x.example", "300", "45", "12")],
        *[(each, False) for each in ("200.5", "1", "nn@x.example", "x.example", "https://x.example/a", "an")],
    ],
)
def test_a_person_writes_a_value_only_whole(value, is_written):
    values, are_all = written_values(MESSAGE, 1000)
    assert are_all and (comparable(value) in map(comparable, values)) == is_written
