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
"""
CONFIG = preset("secret-detection").listing()["config"]


def fake(shape):
    chance = random.Random(shape)
    return re.sub(r"<(\w)(\d+)>", lambda part: "".join(chance.choices(ALPHABETS[part[1]], k=int(part[2]))), shape)


def private_key(kind):
    return fake("-----{0} {1}-----\n<a64>\n<a64>\n-----END {1}-----".format("BEGIN", kind.replace("*", "PRIVATE KEY")))


SECRETS = {shape: fake(shape) for shape in FORMATS.split()}
SECRETS |= {kind: private_key(kind) for kind in ("*", "RSA *", "OPENSSH *", "ENCRYPTED *", "PGP * BLOCK")}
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


def test_redaction_covers_a_private_keys_body():
    check = CONFIG["checks"][0] | {"on_fail": "redact", "replacement": "[key]"}
    assert Guard(compile_policy({"checks": [check]})).output_sync(f"a {private_key('EC *')} b").text == "a [key] b"


@pytest.mark.parametrize(
    "text",
    [
        *(f"postgres://user:{word}@host" for word in ("password", "YOUR_PASSWORD", "${DB_PASS1}", "<pw>", "%s", "***")),
        "https://x-access-token:$TOKEN@example.com https://example.com:8080/@me ssh://git@example.com:22",
        "Authorization: Bearer ${TOKEN}, sk-your-api-key-here, xoxb-your-bot-token, ghp_..., task-" + "a" * 40,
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
