"""A slow, plain reading of what the IR means. The VM is compared with it."""

import json
import unicodedata

from otari_guardrails.compiler import ir
from otari_guardrails.compiler.regex.charsets import contains
from otari_guardrails.compiler.regex.parser import parse
from otari_guardrails.compiler.regex.properties import word
from otari_guardrails.compiler.regex.tree import Alt, Chars, Concat, Edge, Look
from otari_guardrails.vm.folding import fold


def _holds(look, text, at):
    before, after = text[max(at - 1, 0) : at], text[at : at + 1]
    left, right = (bool(c) and contains(word(), ord(c)) and (c.isascii() or not look.ascii) for c in (before, after))
    inside_crlf = before + after == "\r\n"
    return {
        Edge.TEXT_START: not before,
        Edge.TEXT_END: not after,
        Edge.LINE_START: before in "\n",
        Edge.LINE_END: after in "\n",
        Edge.CRLF_LINE_START: before in "\r\n" and not inside_crlf,
        Edge.CRLF_LINE_END: after in "\r\n" and not inside_crlf,
        Edge.WORD: left != right,
        Edge.NOT_WORD: left == right,
        Edge.WORD_START: right and not left,
        Edge.WORD_END: left and not right,
        Edge.WORD_START_HALF: not left,
        Edge.WORD_END_HALF: not right,
    }[look.edge]


def _ends(node, text, at, done=0):
    """Where a match from `at` can end, the preferred end first."""
    if isinstance(node, Chars):
        return [at + 1] if at < len(text) and contains(node.ranges, ord(text[at])) else []
    if isinstance(node, Look):
        return [at] if _holds(node, text, at) else []
    if isinstance(node, Alt):
        ends = [end for item in node.items for end in _ends(item, text, at)]
    elif isinstance(node, Concat):
        ends = [at]
        for item in node.items:
            ends = list(dict.fromkeys(end for start in ends for end in _ends(item, text, start)))
    else:
        steps = [] if done == node.most else [e for e in _ends(node.item, text, at) if e > at or done < node.least]
        more = [end for step in steps for end in _ends(node, text, step, done + 1)]
        stop = [at] if done >= node.least else []
        ends = more + stop if node.greedy else stop + more
    return list(dict.fromkeys(ends))


def regex_spans(pattern, text):
    tree, spans, at = parse(pattern), [], 0
    while at <= len(text):
        ends = _ends(tree, text, at)
        spans += [(at, end) for end in ends[:1]]
        at = max([at + 1, *ends[:1]])
    return spans


def _holds_word(check, entry, text):
    if not check.case_sensitive:
        entry, text = fold(entry), fold(text)
    for at in range(len(text)):
        neighbours = text[max(at - 1, 0) : at] + text[at + len(entry) : at + len(entry) + 1]
        alone = not any(unicodedata.category(char)[0] in "LN" for char in neighbours)
        if text.startswith(entry, at) and (alone or not check.whole_words):
            return True
    return False


def _stars_match(glob, text):
    if not glob.startswith("*"):
        return glob == text if not (glob and text) else glob[0] == text[0] and _stars_match(glob[1:], text[1:])
    return any(_stars_match(glob[1:], text[skip:]) for skip in range(len(text) + 1))


def _strings(value):
    if isinstance(value, dict):
        return [text for key, item in value.items() for text in [key, *_strings(item)]]
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def views(stage, content, nested=False):
    if not isinstance(content, str):
        compact = json.dumps(content, separators=(",", ":"), ensure_ascii=False)
        return [compact, *(view for text in _strings(content) for view in views(stage, text, nested=True))]
    try:
        value = json.loads(content, strict=False)
    except ValueError:
        return [content]
    if stage == "output" or not isinstance(value, dict | list | str) or (nested and '"' not in content):
        return [content]
    inner = [view for text in _strings(value) for view in views(stage, text, nested=True)]
    return [content, json.dumps(value, separators=(",", ":"), ensure_ascii=False), *inner]


def first_entry(check, tool_name, texts):
    """The first entry of a deterministic check that matches, or None."""
    if isinstance(check, ir.ToolPatternCheck):
        entries = [glob for glob in check.tools if tool_name is not None and _stars_match(glob.value, tool_name)]
    elif isinstance(check, ir.RegexCheck):
        entries = [entry for entry in check.patterns if any(regex_spans(entry.value, text) for text in texts)]
    else:
        entries = [entry for entry in check.words if any(_holds_word(check, entry.value, text) for text in texts)]
    return entries[0].value if entries else None


def hits(policy, stage, tool_name, content, flagged=()):
    """(id, action, entry) for each hit. `flagged` has the ids of the async checks whose answer objects."""
    texts = views(stage, content)
    checks = [(check, "log" if check.advisory else check.on_fail) for check in policy.checks if check.stage == stage]
    found = [
        (check.id, action, entry)
        for check, action in checks
        if not isinstance(check, ir.AsyncCheck) and (entry := first_entry(check, tool_name, texts)) is not None
    ]
    if any(action == "block" for _, action, _ in found):
        return found
    return found + [(c.id, action, None) for c, action in checks if isinstance(c, ir.AsyncCheck) and c.id in flagged]


def _segments_match(globs, segments):
    if not globs or not segments:
        return not globs and not segments
    if globs[0] == "**":
        return any(_segments_match(globs[1:], segments[taken:]) for taken in range(1, len(segments) + 1))
    return _stars_match(globs[0], segments[0]) and _segments_match(globs[1:], segments[1:])


def _touches(globs, paths):
    return any(_segments_match(glob.value.split("/"), path.split("/")) for glob in globs for path in paths)


def outcomes(policy, moment, paths, command, history, max_judges):
    """Each gate's outcome, where commands are plain words and every judge and verifier answers `fail`."""
    gates = [gate for gate in policy.gates if moment in gate.runs]
    found = {}
    for gate in gates:
        if isinstance(gate, ir.PathGate):
            found[gate.id] = "not_applicable" if not paths else "fail" if _touches(gate.forbidden, paths) else "pass"
        elif isinstance(gate, ir.CommandGate):
            found[gate.id] = "fail" if any(phrase.value == command for phrase in gate.forbidden) else "pass"
        elif gate.when_changed and not _touches(gate.when_changed, paths):
            found[gate.id] = "not_applicable"
        elif isinstance(gate, ir.CommandIfChangedGate):
            found[gate.id] = "fail"
            for kind, text in history:
                if kind == "edit" and _touches(gate.when_changed, [text]):
                    found[gate.id] = "fail"
                elif kind == "command" and any(phrase.value == text for phrase in gate.require):
                    found[gate.id] = "pass"
    waiting = sorted((gate for gate in gates if gate.id not in found), key=lambda gate: -gate.priority)
    for rank, gate in enumerate(waiting):
        found[gate.id] = "fail" if rank < (max_judges if isinstance(gate, ir.JudgeGate) else 20) else "not_run"
    return found
