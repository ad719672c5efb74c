"""Every fake credential is put together at run time, so that no scanner trips on this file."""

import random
import re
import string
import sysconfig
from pathlib import Path

import pytest

from otari_guardrails.compiler import compile_policy
from otari_guardrails.compiler.presets.gallery import preset, presets
from otari_guardrails.runtime import Guard

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "u": string.ascii_uppercase + string.digits,
    "d": string.digits,
}
# `<a36>` stands for 36 characters of the alphabet `a`.
FORMATS = """
AKIA<u16> ASIA<u16> SECRET_ACCESS_KEY=<a40> ABSK<a120> AIza<a35> GOCSPX-<a28> ya29.<a90> AccountKey=<a86>==
LTAI<a20> dop_v1_<h64> HRKU-<a60> nfp_<a36> fm2_<a200> tskey-auth-<a12>-<a32> dapi<h32> sbp_<h40> sb_secret_<a22>_<a8>
pscale_tkn_<a43> hvs.<a95> hvs.<a24> .atlasv1.<a67> pul-<h40> dp.st.dev.<a43> ops_eyJ<a250> glsa_<a32>_<h8>
glc_eyJ<a80> sntryu_<h64> sntrys_eyJ<a150> NRAK-<u27> ghp_<a36> gho_<a36> ghs_<a36> github_pat_<a22>_<a59> glpat-<a20>
glrt-<a20> ATATT3<a186> ATBB<a32> CCIPAT_<a22>_<h40> lin_api_<a40> ntn_<d11><a35> PMAK-<h24>-<h34> sk-ant-api03-<a93>AA
sk-proj-<a70>_<a80> sk-<a48> sk-or-v1-<h64> hf_<a34> gsk_<a52> xai-<a80> pplx-<a48> r8_<a37> nvapi-<a64>
lsv2_pt_<h32>_<h10> sk_live_<a24> rk_live_<a99> whsec_<a32> sq0atp-<a22> access_token$production$<l16>$<h32>
shpat_<h32> xoxb-<d12>-<d13>-<a24> xapp-1-<u11>-<d13>-<h64> hooks.slack.com/services/T<u8>/B<u8>/<a24>
discord.com/api/webhooks/<d19>/<a68> <d10>:AA<a33> SK<h32> SG.<a22>.<a43> xkeysib-<h64>-<a16> npm_<a36> pypi-AgE<a150>
rubygems_<h48> oy2<l43> dckr_pat_<a27> AKCp<a69> eyJ<a33>.eyJ<a70>.<a43> AGE-SECRET-KEY-1<u58>
://app:<a15><d1>@db.internal ://:hunter<d1>@cache ://app:p@ssw<d1>rd@db
://<h40>:x-oauth-basic@example.com ://<h40>@example.com ://me@example.com:<a12>1@h/db
"""
PLACEHOLDERS = "yourSecurePassword pass pw secret changeme YOUR_API_KEY your-token-here xxxx REDACTED %(password)s"
CONFIG = preset("secret-detection").listing()["config"]


def fake(shape):
    chance = random.Random(shape)
    return re.sub(r"<(\w)(\d+)>", lambda part: "".join(chance.choices(ALPHABETS[part[1]], k=int(part[2]))), shape)


def private_key(kind):
    return fake("-----{0} {1}-----\n<a64>\n<a64>\n-----END {1}-----".format("BEGIN", kind.replace("*", "PRIVATE KEY")))


SECRETS = {shape: fake(shape) for shape in FORMATS.split()}
SECRETS |= {kind: private_key(kind) for kind in ("*", "RSA *", "OPENSSH *", "ENCRYPTED *", "PGP * BLOCK")}
PASSWORDS = "swordfish lizard sunshine dragon root secretsauce passion correct-horse ab(cd ab,cd ab:cd ab?cd 1?x 12345"
SECRETS |= {word: "://" + f"app:{word}@shard" for word in PASSWORDS.split()}
SECRETS |= {"aws configure": fake("secret_access_key <a40>")}
SECRETS |= {"putty": fake("PuTTY-User-Key-File-" + "3: ssh-ed25519\n<a64>"), "aws": "AKIA" + "IOSFODNN7EXAMPLE"}


@pytest.fixture(scope="module")
def guard():
    return Guard(compile_policy(CONFIG))


@pytest.mark.parametrize("shape", SECRETS)
def test_a_credential_is_blocked_and_none_of_it_is_streamed(guard, shape):
    secret = SECRETS[shape]
    assert guard.tool_output_sync("read", {"text": f"key\n{secret}\n"}).blocked
    assert guard.output_sync(f"密钥是{secret}。").blocked
    stream = guard.stream()
    shown = "".join(stream.feed(character) for character in f"It is {secret} now.")
    assert stream.finish_sync().blocked
    assert "It is ".startswith(shown)


def test_every_pattern_has_a_fake():
    checks = [{"type": "regex", "stage": "output", "patterns": [each]} for each in CONFIG["checks"][0]["patterns"]]
    guard = Guard(compile_policy({"checks": checks}), mode="advisory")
    fired = {hit.check_id for secret in SECRETS.values() for hit in guard.output_sync(secret).hits}
    assert len(fired) == len(checks) >= 40


@pytest.mark.parametrize("before", ["\x1b[32m", "\x1b[1;38;5;9m", "\x1b[K", r"a\n", r"\x00", r"\u003d", "%20", "k%3D"])
def test_an_escape_or_colour_code_hides_no_credential(guard, before):
    assert [shape for shape, secret in SECRETS.items() if not guard.output_sync(before + secret).blocked] == []


@pytest.fixture(scope="module")
def redactor():
    checks = [check | {"on_fail": "redact", "replacement": "[key]"} for check in CONFIG["checks"]]
    return Guard(compile_policy({"checks": checks}))


@pytest.mark.parametrize("joint", ["\n", '\\n" +\n  "', '",\n"', "\n-- "])
def test_redaction_covers_a_private_keys_body(redactor, joint):
    lines = private_key("EC *").split("\n")
    assert redactor.output_sync(f"a {joint.join(lines)} b").text == "a [key] b"
    assert redactor.output_sync(f"a {joint.join(lines[:-1])} b").text == "a [key]"
    assert redactor.output_sync(SECRETS["putty"].replace("\n", joint)).text == "[key]"
    for result in ({"text": joint.join(lines)}, {"lines": lines}):
        assert lines[1] not in str(redactor.tool_output_sync("read", result).text)
    stream = redactor.stream()
    assert lines[1][:8] not in "".join(stream.feed(character) for character in joint.join(lines))


def test_a_bare_header_and_a_token_of_one_character_fire(guard):
    for text in (private_key("RSA *").split("\n")[0], "ghp_" + "x" * 36, "xoxb-" + "0" * 24, "sk-" + "a" * 48):
        assert guard.output_sync(text).blocked


def test_the_patterns_fit_an_everruns_server():
    patterns = CONFIG["checks"][0]["patterns"]
    assert len(patterns) <= 64
    assert max(len(each.encode()) for each in patterns) <= 512


@pytest.mark.parametrize(
    "text",
    [
        *(f"postgres://user:{word}@host" for word in ("password", "YOUR_PASSWORD", "${DB_PASS1}", "<pw>", "%s", "***")),
        "https://x-access-token:$TOKEN@example.com https://example.com:8080/@me ssh://git@example.com:22",
        "Authorization: Bearer ${TOKEN}, sk-your-api-key-here, xoxb-your-bot-token, ghp_..., task-" + "a" * 40,
        *(f"postgres://user:{word}@host" for word in PLACEHOLDERS.split()),
        fake("docker://alpine:3.19@sha256:<h64> docker://alpine:latest@sha256:<h64>"),
        "xoxb-1234567890-your-token xoxb-1234567890-1234567890-your-token xapp-1-your-app-level-token-here",
        "http://localhost:8080?to=a1@example.com http://localhost:8080,a1@example.com",
        "https://$TOKEN:x-oauth-basic@example.com",
        "-----BEGIN PUBLIC KEY----- -----BEGIN CERTIFICATE-----",
        '{"url":"http://localhost:8080","owner":"a1@example.com"}',
        fake("commit <h40>, sha256:<h64>, pk_live_<a24>"),
    ],
)
def test_placeholders_and_public_values_pass(guard, text):
    assert guard.tool_output_sync("read", text).hits == guard.output_sync(text).hits
    assert not guard.output_sync(text).hits


def test_prose_is_not_held_back(guard):
    stream, fed, shown = guard.stream(), "", ""
    for word in re.findall(r"\S+ ", "Keep the secret access key and the password out of https://example.com logs. "):
        fed, shown = fed + word, shown + stream.feed(word)
        assert shown == fed


def test_no_hit_on_the_standard_library(guard):
    root = Path(sysconfig.get_path("stdlib"))
    left_out = {"test", "tests", "idle_test", "site-packages", "dist-packages"}
    files = [path for path in root.rglob("*.py") if not left_out & set(path.relative_to(root).parts)]
    assert len(files) > 400
    assert [path for path in files if guard.tool_output_sync("read", path.read_text("utf-8", "replace")).hits] == []


def test_the_presets_and_this_file_hold_no_credential(guard):
    for text in (Path(__file__).read_text(encoding="utf-8"), *(each.text for each in presets())):
        assert not guard.output_sync(text).hits
