"""Real Bash is the oracle. Only lines made here, from stub programs that log their arguments, are ever run."""

import os
import random
import shlex
import shutil
import subprocess

import pytest

from otari_guardrails.vm.shell.reader import read

BASH = shutil.which("bash")
HELPERS = ("bash", "sh", "env", "timeout", "nice", "nohup", "xargs", "find", "cat", "stdbuf", "setsid", "tee")
STUBS = ("alpha", "beta", "gamma")
LINES = int(os.environ.get("SHELL_ORACLE_LINES", "40"))

pytestmark = pytest.mark.skipif(BASH is None or os.name != "posix", reason="needs Bash")

ARGUMENTS = [
    *("plain", "-f", "--key=value", "'two words'", '"a;b"', "a\\ b", "''", "x#y", "'#'", "$'t\\x61b\\t'", '$"local"'),
    *("{a,b}", "p{1..3}s", "{x,y{1,2}}z", "{}", "{solo}", "'{a,b}'", "sp\\\nlit", '"q\\"q"', '"\\$no"', "'$(no)'"),
    *("done", "}", "a=b", "\\;", '"it\'s"', "{08..10}", "{c..a}", "$'\\101\\''", "${unset_name:-fall back}", '"\\a"'),
]
REDIRECTIONS = ["", "", "", " >/dev/null", " 2>&1", " 2>/dev/null", " &>/dev/null"]
WRAPPERS = [
    *("env", "env -u X A=1", "env -- B=2", "timeout 20", "timeout -s KILL 20", "timeout --sig=TERM 20", "nice"),
    *("nice -n 1", "nohup", "stdbuf -oL", "setsid -w"),
]
# `A` and `B` stand for scripts, and `Q` for a script as one quoted word.
FORMS = [
    *("«A»; «B»", "«A»\n«B»", "«A» && «B»", "! «A» || «B»", "«A» | «B»", "«A» |& «B»", "«A» & wait", "( «A» )"),
    *("«A» &&\n # it's a note\n «B»", "((«A») ; «B» )", "time «A»", "time -p «A»", "«A» 2>/dev/null"),
    *("if «A»; then «B»; fi", "if false; then :; elif «A»; then «B»; else :; fi", "while «A»; do «B»; break; done"),
    *("until ! «A»\ndo «B»\nbreak\ndone", "for n in 1 2; do «A»; done", "for ((n=0; n<1; n++)); do «A»; done"),
    *("case x in y) ;; (x|z) «A» ;& *) «B» ;; esac", "case $( «A» ) in *) «B»\nesac", "coproc «A»; wait"),
    *("fn«N»() { «A»; }; fn«N»", "function fn«N» { «A»; }\nfn«N»", "[[ -z $( «A» ) && a < b ]] && «B»"),
    *("[[ a =~ ^(a|#b)$ ]] && «A»", "(( 1 << 2 $( «A» ) )) && «B»", ": $(( (1 << 2) + 0$( «A» ) ))", ": $( «A» )"),
    *(
        ': "a $( «A» ) b"',
        ": ${none:-$( «A» )}",
        ": \"${none:-'$( «A» )'}\"",
        "out=$( «A» )",
        "list=(a $( «A» ) [5]=b)",
    ),
    *("list[1 << 1]=$( «A» )", "cat <( «A» )", "cat <<E«N»\nit's $( «A» )\nE«N»\n:", ": `«T»`", ': "`«T»`"'),
    *("cat <<E«N»\n`«T»`\nE«N»\n:", "cat <<'E«N»' <<-F«N»\nalpha $(beta) '\nE«N»\n\tgamma\n\tF«N»\n«A»"),
    *("bash -c «Q»", "bash -euo pipefail -c «Q» name", "eval «Q»", "echo «Q» | bash", "printf '%s\\n' «Q» | bash -s"),
    *("bash <<< «Q»", "bash <<'E«N»'\n«A»\nE«N»\n:", "source <(echo «Q»)", "bash <(echo «Q»)", "( trap «Q» EXIT )"),
    *('eval "$(echo «Q»)"', 'code«N»=«Q»; eval "$code«N»"', "echo «Q» | cat | env bash", "echo «Q» >s«N»; bash s«N»"),
]
# `P` is a stub's name and `R` its arguments.
CALLS = [
    *("«P» «R»", "«P» «R»", "X=1 «P» «R»", "«W» «P» «R»", "«W» «W» «P» «R»", "command «P» «R»", "( exec «P» «R» )"),
    *(">/dev/null «P» «R»", "\\«P» «R»", "'«P»' «R»", "./bin/«P» «R»", "v=«P»; $v «R»", 'export v=«P»; "${v}" «R»'),
    *("v='«P» one  two'; $v «R»", "v=(«P» 'one two'); \"${v[@]}\" «R»", "for v in alpha beta; do $v «R»; done"),
    *("v=«P»; false && v=other; $v «R»", "v=«P»; (v=other); $v «R»", "v=«P»; v=other true; $v «R»", "{«P»,first} «R»"),
    *("echo one two | xargs «P» «R»", "echo one | xargs -I% «P» % «R»", "echo a b | xargs -n1 «P»", "$(echo «P») «R»"),
    *("find . -maxdepth 0 -exec «P» found \\;", "env -S '«P» -x' «R»", 'bash -c \'"$0" "$@"\' «P» «R»'),
    *('via() { «P» "$@"; }; via «R»', 'set -- «P» a; "$@" «R»', "v=al; v+=pha; $v «R»", '"$(command -v «P»)" «R»'),
    "echo '«P» x' | while IFS= read -r line; do $line; done",
]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def script(self, depth):
        form = self.random.choice(FORMS if depth else CALLS)
        self.count += 1
        head, *pieces = form.replace("«N»", str(self.count)).split("«")
        return head + "".join(self.fill(piece[0], depth - 1) + piece[2:] for piece in pieces)

    def fill(self, kind, depth):
        choose = self.random.choice
        if kind == "P":
            return choose(STUBS)
        if kind == "W":
            return choose([each for each in WRAPPERS if shutil.which(each.split()[0])])
        if kind == "R":
            self.count += 1
            arguments = self.random.sample(ARGUMENTS, self.random.randrange(3))
            return " ".join([f"id{self.count}", *arguments]) + choose(REDIRECTIONS)
        script = self.script(self.random.randint(0, depth))
        if kind == "Q":
            return shlex.quote(script)
        if kind == "T":
            return f"{choose(STUBS)} ticks{self.count} \\`{choose(STUBS)} inner\\`"
        return f"{{ {script}\n}}"


@pytest.fixture
def run_in_bash(tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in HELPERS:
        if path := shutil.which(name):
            (folder / name).symlink_to(path)
    for name in STUBS:
        # One file for each call, because the calls of a pipeline run side by side.
        (folder / name).write_text(f'#!/bin/sh\nprintf \'%s\\0\' {name} "$@" > "$CALLS/$$"\n')
        (folder / name).chmod(0o755)

    def run(line):
        calls = tmp_path / "calls"
        calls.mkdir()
        environment = {"PATH": str(folder), "HOME": str(tmp_path), "CALLS": str(calls)}
        done = subprocess.run(
            [BASH, "-c", line], cwd=tmp_path, env=environment, input=b"", capture_output=True, timeout=60, check=False
        )
        made = {tuple(file.read_text().split("\0")[:-1]) for file in calls.iterdir()}
        shutil.rmtree(calls)
        return made, b"syntax error" in done.stderr or b"unexpected EOF" in done.stderr

    return run


def stub_calls(script):
    words = [(os.path.basename(each.words[0]), *each.words[1:]) for each in script.commands if each.words]
    return {call for call in words if call[0] in STUBS}


@pytest.mark.parametrize("seed", range(5))
def test_the_reader_finds_every_call_that_bash_makes(run_in_bash, seed):
    generator = Generator(seed)
    total = 0
    for _ in range(LINES):
        line = generator.script(generator.random.randint(0, 3))
        made, refused = run_in_bash(line)
        script = read(line)
        # The output of an inner call is empty, and the reader cannot know that.
        found = {tuple(word for word in call if word != "$(…)") for call in stub_calls(script)}
        assert made <= found, line
        assert script.parsed or refused, line
        total += len(made)
    assert total >= LINES


@pytest.mark.parametrize("argument", ARGUMENTS)
def test_an_argument_expands_as_in_bash(run_in_bash, argument):
    line = f"alpha {argument} pre{argument}"
    assert stub_calls(read(line)) == run_in_bash(line)[0]


@pytest.mark.parametrize(
    "line",
    [
        "echo 'alpha' \"beta; gamma\" # ; alpha",
        "cat <<'E'\n$(alpha)\nbeta\nE",
        "cat <<E\n\\$(alpha) \\`beta\\`\ngamma\nE",
        "cat <<< 'alpha'",
        "case alpha in beta) ;; gamma|alpha) ;; esac",
        "for name in alpha beta; do :; done",
        "list=(alpha beta); v=gamma",
        "v=alpha; v=true; $v",
        "v=true; (v=alpha); $v",
        "v=true; v=alpha :; $v",
        "command -v alpha",
        "bash -n -c alpha",
        "bash -c : alpha",
        "echo alpha | bash -c cat",
        ": ${none:-'$(alpha)'}",
    ],
)
def test_data_is_not_taken_for_a_call(run_in_bash, line):
    assert stub_calls(read(line)) == run_in_bash(line)[0] == set()
