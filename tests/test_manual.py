"""Runs the examples of the README and the manual, page by page, as a reader would in a scratch repository."""

import ast
import asyncio
import inspect
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from langchain_core.language_models.fake_chat_models import FakeListChatModel

from otari_guardrails.compiler import compile_policy
from tests.support.agent import Checkout
from tests.support.data import ROOT
from tests.support.judge_server import JudgeServer, says
from tests.support.policies import blocklist, guard_of
from tests.support.server import serving

PAGES = {
    str(path.relative_to(ROOT)): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
BLOCKS = {name: re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page) for name, page in PAGES.items()}
# Installing, and a server that runs until it is stopped. The fixture's own server answers in that one's place.
NOT_RUN = ("make ", "pip ", "pipx ", "cd ", "export ", "curl ", "otari guardrails serve ")


@pytest.fixture
def reader(tmp_path, home, monkeypatch):
    """A repository with the files and branches that the pages take for granted."""
    checkout = Checkout(tmp_path)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    policy = {"checks": [blocklist("quince", id="profanity")]}
    for name in ("policy.yml", "base.yml", "old.yml", "new.yml", "agent.json"):
        checkout.write(name, policy)
    checkout.write("keys", "made-up-key capability.view\n")
    traffic = checkout.write("traffic.jsonl", {"stage": "output", "text": "a quince"})
    (home / ".claude/projects").mkdir(parents=True)
    shutil.copy(traffic, home / ".claude/projects")
    checkout.gates({"id": "vendor", "type": "path", "runs": "stop.working_tree", "forbidden": "vendor/**"})
    checkout.git("checkout", "-b", "main")
    checkout.commit()
    for branch in ("feature", "origin/main"):
        checkout.git("branch", branch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    return checkout


def run_python(code, names):
    with ExitStack() as servers:
        if "127.0.0.1:11434" in code:
            judge = servers.enter_context(JudgeServer(says('{"verdict": "block"}')))
            code = code.replace("127.0.0.1:11434", f"127.0.0.1:{judge.server_address[1]}")
        if "127.0.0.1:8000" in code:
            server = servers.enter_context(serving())
            code, names["key"] = code.replace("http://127.0.0.1:8000", server.url), server.key
        result = eval(compile(code, "<manual>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(result):
            asyncio.run(result)


@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_the_examples_work(reader, page):
    names = {"guard": guard_of(blocklist("a")), "model": FakeListChatModel(responses=["b"]), "tools": [], "config": {}}
    for language, code in BLOCKS[page]:
        if language == "otari" or (language == "yaml" and re.search(r"(?m)^(checks|gates):", code)):
            compile_policy(
                reader.write(f".otari/guardrails.{'otari' if language == 'otari' else 'yml'}", code), strict=True
            )
        elif language == "python":
            run_python(code, names)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                if line.strip() and not line.startswith(NOT_RUN):
                    assert line.startswith("otari ")
                    done = subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
                    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", PAGES[page])
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8")) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
            anchor
        )


def test_the_readme_lists_every_page():
    assert [name for name in PAGES if name.count("/") == 1 and f"({name})" not in PAGES["README.md"]] == []
