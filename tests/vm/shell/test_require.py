import pytest

from otari_guardrails.vm.shell import satisfies

LINT = [["make", "lint"]]


@pytest.mark.parametrize(
    "command",
    [
        *("make lint", "/usr/bin/make lint test", "'make' \"lint\"", "CI=1 timeout 60 make lint", "time make lint"),
        *("bash -lc 'cd app && make lint'", "cd app && make lint && echo ok", "make lint 2>&1 | tail -5"),
        *("make lint; echo $?", "cd app && make lint\necho done", "make lint || exit 1", "(make lint) > log"),
        *("make lint || { echo failed; exit 2; }", "cd app || exit 1\nmake lint", "check() { make lint; }; check"),
        *("for t in lint test; do make $t; done", "out=$(make lint)", "test -f Makefile && make lint"),
        *("cd a && t=lint && make $t", "a || true && make lint", "eval make lint", "make lint; exit"),
    ],
)
def test_counts(command):
    assert satisfies(LINT, command)


@pytest.mark.parametrize(
    "command",
    [
        *("echo make lint", "printf '%s ' make lint", "sudo /bin/echo make lint", "eval echo make lint", ": make lint"),
        *("git commit -m 'make lint'", "# make lint", "cat <<E\nmake lint\nE", "make lint '", "make -C lint"),
        *("make test lint", "make lint-fix", "make lint || true", "true || make lint", "! make lint", "make lint &"),
        *("make lint && echo ok || echo failed", "(make lint; true) || exit 0", "check() { make lint; }"),
        *("if false; then make lint; fi", "if make lint; then :; fi", "false && make lint; true", "exit 0; make lint"),
        *("bash -c 'make lint' || true", "bash -n -c 'make lint'", "trap 'make lint' INT", "echo $(make lint)"),
        *("t=test; [ -f x ] && t=lint; make $t", "while false; do make lint; done", "eval make lint '|| true'"),
        "for t in; do make lint; done",
    ],
)
def test_does_not_count(command):
    assert not satisfies(LINT, command)


def test_any_phrase_will_do_and_it_may_be_an_argument():
    phrases = [*LINT, ["tests/test_api.py"], ["uv", "run", "ruff"]]
    assert satisfies(phrases, "uv run pytest -q ./tests/test_api.py")
    assert satisfies(phrases, "uv run ruff check")
    assert not satisfies(phrases, "pytest tests/test_api.pyc")
