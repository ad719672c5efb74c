"""What the commands say of `disable`, and what they do when they cannot say anything."""

import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from otari_guardrails.cli.app import otari
from tests.support.sources import words, write

OTARI = [sys.executable, "-c", "from otari_guardrails.cli import main; main()"]
needs_a_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")


@pytest.fixture(autouse=True)
def policy(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"a.json": words("old"), "b.yml": "{}", "c.otari": "\ndisable old"}))


def redirected(arguments, redirection):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *OTARI, *arguments.split()]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=60)


@pytest.mark.parametrize("command", ["validate", "plan"])
def test_a_disabled_check_is_mentioned(command):
    def output(*arguments):
        return CliRunner().invoke(otari, ["guardrails", command, *arguments]).stdout

    assert "old (a.json:1) is disabled by c.otari:2" in output(".")
    assert json.loads(output(".", "--format", "json"))["disabled"] == [
        {"id": "old", "stage": "output", "file": "a.json", "line": 1, "by_file": "c.otari", "by_line": 2}
    ]
    assert "disabled" not in output("a.json", "b.yml")


@needs_a_full_device
@pytest.mark.parametrize(
    ("arguments", "redirection", "cause"),
    [
        ("--help", ">/dev/full", "No space"),
        ("guardrails plan a.json", ">/dev/full", "No space"),
        ("guardrails validate absent.yml --format json", ">/dev/full", "No space"),
        ("guardrails compile a.json -o a.otarc", ">/dev/full", "No space"),
        ("guardrails validate a.json", ">&-", "it is closed"),
        ("guardrails schema", ">&-", "it is closed"),
    ],
)
def test_standard_output_cannot_be_written(arguments, redirection, cause):
    done = redirected(arguments, redirection)
    assert done.returncode == 2
    assert done.stderr.startswith(f"Error: cannot write to standard output: {cause}")
    assert done.stderr.count("\n") == 1


@needs_a_full_device
@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", ">/dev/full 2>&1"])
def test_standard_error_cannot_be_written(redirection):
    assert redirected("guardrails plan absent.yml", redirection).returncode == 2


def test_a_stream_that_is_not_needed_may_be_closed():
    done = redirected("guardrails validate a.json", "2>&-")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "0 error(s), 0 warning(s).")


def test_a_reader_that_has_gone_gets_no_message():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*OTARI, "guardrails", "plan", "a.json"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (2, b"")
