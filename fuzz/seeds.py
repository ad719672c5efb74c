"""Each target's first inputs, made from the project's examples and cases."""

import json
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = [ROOT / "examples" / name for name in ("coding-agent.yml", "support-agent.yml", "operations-agent.otari")]
PATCH = "*** Begin Patch\n*** Update File: a.py\n*** Move to: vendor/b.py\n@@\n+x\n*** End Patch"


def cases(name):
    return json.loads((ROOT / "tests" / "cases" / f"{name}.json").read_bytes())


def encoded(texts):
    return [text.encode(errors="surrogatepass") for text in dict.fromkeys(texts)]


def programs():
    from otari_guardrails.compiler import compile_policy

    return [compile_policy(path) for path in EXAMPLES]


def converted(syntax):
    from otari_guardrails.compiler.printing.convert import convert

    return [convert({path.name: path.read_bytes()}, syntax).text for path in EXAMPLES]


def regex():
    patterns = [pattern.source for program in programs() for pattern in program.patterns]
    patterns += [r"(?x) [\p{Greek}&&[^α]--\d]{2,3}? # note", r"(?mR)^a|b$", r"\<(?P<n>\x{e9}|[[:alpha:]])*\b{end}"]
    return encoded(f"{pattern}\0drop table é a@b.org\r\nab" for pattern in patterns)


def otari():
    texts = [EXAMPLES[2].read_text("utf-8"), *converted("otari")]
    return encoded(f"policy p\n{rule}\n}}\n" for text in texts for rule in text.partition("\n")[2].split("\n}\n"))


def yaml():
    anchors = "checks:\n- &a {stage: output, type: regex, patterns: ['a', \"\\x62\"]}\n- <<: *a\n  id: >-\n    b\n"
    return encoded([anchors, *converted("yaml"), *(case["yaml"] for case in cases("validate") if "yaml" in case)])


def json_sources():
    return encoded([*converted("json"), *(json.dumps(case["config"]) for case in cases("checks"))])


def conditions():
    written = ['tool is "sql*" and args.database is "prod"', "not (fired('a') or args.a.\"b c\" matches /x\\/y/)"]
    written += [
        'args.amount > 5e2 or total("refund", args.amount) >= context.limit and calls("re*") < 3',
        'address(args.to) not in [input, result("search").email, context.customer, "*@acme.example"]',
        'tool not in ["a", "b"] and not any host(args.url) in ["*.acme.example"] or args.n in [1, -2.5,]',
        'domain(args.cc) matches /a/ or context.plan is "free"',
    ]
    return encoded(written)


def compiled():
    return [program.to_bytes().partition(b"\n")[2] for program in programs()]


def calls():
    yield from (("Bash", {"command": text}) for text in ("git push -f", "make test", f"apply_patch <<E\n{PATCH}\nE"))
    yield from (("Edit", {"file_path": "vendor/a.py"}), ("Grep", {"path": "vendor", "glob": "*.py"}))
    yield from (("apply_patch", {"command": PATCH}), ("sql", {"database": "prod", "query": "drop table a"}))


def hook():
    results = [{"stdout": "Kestrel a@b.org", "type": "text"}, [{"type": "text", "text": '{"a": ["quince", 1]}'}]]
    payloads = [{"hook_event_name": "Stop", "stop_hook_active": False, "transcript_path": "t.jsonl"}]
    for position, (name, arguments) in enumerate(calls()):
        call = {"session_id": "s", "cwd": ".", "tool_name": name, "tool_input": arguments}
        payloads.append({"hook_event_name": "PreToolUse", "agent_id": "a", **call})
        payloads.append({"hook_event_name": "PostToolUse", "tool_response": results[position % 2], **call})
    return encoded(json.dumps(payload | codex) for payload in payloads for codex in ({}, {"turn_id": "", "model": ""}))


def transcript():
    def claude(role, **block):
        return {"type": role, "message": {"content": [block]}}

    def codex(type, **payload):
        return {"type": "response_item", "payload": {"type": type, "call_id": "c", **payload}}

    files = [
        [
            claude("assistant", type="tool_use", id="t", name=name, input=arguments),
            claude("user", type="tool_result", tool_use_id="t", content="Exit code 1", is_error=True),
            claude("assistant", type="text", text="Done."),
        ]
        for name, arguments in calls()
    ]
    for call in (
        codex("function_call", name="exec_command", arguments='{"cmd": "make test", "workdir": "a"}'),
        codex("custom_tool_call", name="apply_patch", input=PATCH),
        codex("custom_tool_call", name="exec", input='await tools.exec_command({cmd: "make \\u0074est"})'),
    ):
        files.append([call, codex("function_call_output", output="Process running with session ID 7")])
    return encoded("\n".join(map(json.dumps, lines)) for lines in files)


def shell():
    return encoded(case["command"] for case in cases("commands") if "command" in case)


def content():
    values = [{"a": "a kiwi", "b": {"c": ["KIWI", 7]}, "d": json.dumps({"a": "k\u00e9y-12\n"})}, ["key-1", {"a": None}]]
    return encoded([*map(json.dumps, values), *(json.dumps(arguments) for _, arguments in calls()), "a key-12 kiwi"])


SEEDS = {
    "regex": regex,
    "otari": otari,
    "yaml": yaml,
    "json": json_sources,
    "conditions": conditions,
    "compiled": compiled,
    "hook": hook,
    "transcript": transcript,
    "shell": shell,
    "content": content,
}
