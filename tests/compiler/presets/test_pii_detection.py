"""What `pii-detection` masks once it is set to `redact`, and what it leaves alone. Every value is made up."""

import random
import string
import uuid

import pytest

from otari_guardrails.compiler import compile_policy
from otari_guardrails.compiler.presets.gallery import preset
from otari_guardrails.runtime import Guard

CONFIG = preset("pii-detection").listing()["config"]
EMAILS = [
    "josé@customer.example",
    "élise@münchen.example",
    "josé@customer.example",
    "иван@пример.рф",
    "ann+x@mail.example.com",
    "t@example.com",
    "it@example.com",
    "kit@example.com",
    "digit@example.com",
    "ann@163.com",
    "ann@10x.example",
    "ann@1st.agency",
]
PHONES = """
07700 900123, 07700 900 123, 020 7946 0000, (020) 7946 0000, 0161 496 0000, 01632 960123, +44 (0)20 7946 0000,
+49 (0) 30 1234567, +1 (212) 555-0100, +442079460000, 212-555-0100, 212.555.0100, 800 555 0100, (212)555-0100
""".replace("\n", " ").split(",")
CARDS = {
    "Visa": "4111 1111 1111 1111",
    "Visa, 19 digits": "4111 1111 1111 1111 110",
    "Mastercard": "2223-0031-2200-3222",
    "Maestro": "6759 6498 2643 8453",
    "Discover": "6445 6445 6445 6445",
    "JCB": "3530 1113 3330 0000",
    "UnionPay": "6200 0000 0000 0005",
    "UnionPay, 19 digits": "6205 5000 0000 0000 004",
    "American Express": "3782 822463 10005",
    "Diners Club": "3056 930902 5904",
    "Diners Club International": "3622 720627 1667",
}
# Every country of the IBAN registry, by the length of its numbers.
IBAN_LENGTHS = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}


@pytest.fixture(scope="module")
def guard():
    checks = [check | {"on_fail": "redact", "replacement": "[x]"} for check in CONFIG["checks"]]
    return Guard(compile_policy({"checks": checks}))


@pytest.mark.parametrize("value", [*EMAILS, *map(str.strip, PHONES), *CARDS.values()])
@pytest.mark.parametrize("around", ["{}", "Use {}, or ask.", "请用{}联系", "17\t{}\nnext"])
def test_a_value_is_masked_and_its_neighbours_are_not(guard, value, around):
    assert guard.output_sync(around.format(value)).text == around.format("[x]")
    stream = guard.stream()
    shown = "".join(map(stream.feed, around.format(value)))
    assert shown + stream.finish_sync().tail == around.format("[x]")


@pytest.mark.parametrize("value", [*CARDS.values(), "07700 900123"])
def test_one_run_of_digits_takes_at_most_the_character_before_it(guard, value):
    digits = value.replace(" ", "").replace("-", "")
    assert guard.output_sync(f"{digits}\n{digits}.").text == "[x]\n[x]."
    assert guard.output_sync(f"Use {digits}, {digits} or 卡号{digits}").text == "Use[x],[x] or 卡[x]"


@pytest.mark.parametrize(("length", "countries"), IBAN_LENGTHS.items())
def test_an_iban_of_any_country(guard, length, countries):
    for country in countries.split():
        iban = country + "".join(random.Random(country).choices(string.digits, k=length - 2))
        grouped = " ".join(iban[start : start + 4] for start in range(0, length, 4))
        assert guard.output_sync(f"{iban} or {grouped} BANK 12").text == "[x] or [x] BANK 12"


@pytest.mark.parametrize(
    "text",
    [
        "git@github.com:example/shop.git ssh://git@git.example.com:22/shop",
        "logo@2x.png icon@1.5x.webp logo@3x-dark.min.jpeg left-pad@1.3.0.tgz",
        "SKU 200-300-4000, 300.400.5000, 411 222 3333, 250 300.1234",
        "run-4000000000000000 txn_4000000000000000 1.4000000000000000 a4000000000000000",
        "9400111899223197428490 1Z999AA10123456784 CH123456789012US 4111111111111111111111",
    ],
)
def test_what_only_looks_personal_is_unchanged(guard, text):
    assert not guard.output_sync(text).hits


def test_floats_uuids_and_timestamps_are_unchanged(guard):
    chance = random.Random(0)
    values = [chance.random() * 10 ** chance.randint(-3, 3) for _ in range(1000)]
    values += [str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(1000)]
    values += ["41234123-4123-4123-8123-412341234123", 0.5333333333333333]
    values += [chance.randrange(15 * 10**digits, 20 * 10**digits) for digits in (8, 11, 14, 17) for _ in range(100)]
    assert not guard.tool_output_sync("read", {"scores": values}).hits
    assert not guard.output_sync(" and ".join(map(str, values))).hits


def test_the_patterns_fit_an_everruns_server():
    assert max(len(each.encode()) for each in CONFIG["checks"][0]["patterns"]) <= 512
