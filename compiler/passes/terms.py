"""Terms that parse, and cannot do what they say. A rule with one would seem to guard, and fire always or never.

host(args.url) in ["https://acme.example/"]      no host has a scheme
address(args.to) > 5                             no address is a number
args.to is "*@acme.example"                      fits "x@evil.example, a@acme.example"
"""

import re
from collections.abc import Iterator

from ...vm import model
from ...vm.text.operands import addresses_in, host_in
from ..conditions import (
    Among,
    Compares,
    Fits,
    Matches,
    Operand,
    Term,
    ToolIs,
    ValueTerm,
    operands_of,
    spell_operand,
)
from ..diagnostics import catalogue
from ..diagnostics.findings import Diagnostic, listed, quote
from ..ir import Check, Policy, When, as_written
from ..syntax.nodes import narrow

Fault = tuple[str, str]  # a message and its help

_COUNTS = (model.CALLS.name, model.TOTAL.name)
_NAMES_TOOLS = (*_COUNTS, model.RESULT.name)
_NOUNS = {model.ADDRESS.name: "email address", model.DOMAIN.name: "domain", model.HOST.name: "host"}
_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_IPV6_GLOB = re.compile(r"[0-9a-f*]*:(?:\*|[0-9a-f*]*:[0-9a-f:.*]*)")
# The name in a URL, in an address, or by itself.
_NAME_WITHIN = re.compile(r"(?:[^/]*//)?(?:[^/]*@)?(\[[^]]*\]|[^/:?#>]*).*")
_RAW_ADDRESS = re.compile(r"(?=.*\*)[^\s/@:]*@(?=.*[^\W\d])(?:[\w*-]++\.)++(?:[^\W\d]+\*?|\*)>?\*?")
_RAW_URL = re.compile(r"(?i)(?=[^/]*\*|[^/]*//[^/]*\*)[a-z*]*://[^/]*\w[^/]*(?:/.*)?")
_RAW_NAME = re.compile(r"\*\.?[\w-]+(?:\.[\w-]+)+/?\*")
_URL_KEY = re.compile(r"(?i)ur[li]|link|href|endpoint")
_THOUSANDS = re.compile(r""""(?:[^"\\]|\\.)*+"|'[^']*+'|(?<![\w.])(?<![0-9],)([0-9]{1,3}(?:,[0-9]{3})++)(?![0-9])""")


def impossible_terms(check: Check, when: When) -> Iterator[Diagnostic]:
    stages = [model.STAGES[name] for name in check.stages]
    for term, start, end in when.terms:
        yield from (found for found in _thousands(check, when, term, start, end) if found.stops_loading)
        for fault in (_misplaced(term, stages), _mistyped(term)):
            if fault:
                yield catalogue.INVALID_CONDITION.at(narrow(when, start, end), *fault, check)
                break
        else:
            for glob in _globs(term):
                if isinstance(term, ValueTerm) and (fault := _unfit_glob(term.value, glob)):
                    yield catalogue.INVALID_CONDITION.at(narrow(when, *_within(when, glob, start, end)), *fault, check)


def misleading_terms(policy: Policy) -> Iterator[Diagnostic]:
    for check in as_written(policy.checks):
        if (when := check.when) is None:
            continue
        for term, start, end in when.terms:
            if isinstance(term, ValueTerm) and term.value.source == model.ARGS.name:
                for glob in _globs(term):
                    if fault := _raw_glob(term, glob):
                        span = narrow(when, *_within(when, glob, start, end))
                        yield catalogue.GLOB_ON_RAW_TEXT.at(span, *fault, check)
            for glob in _tool_globs(term):
                if re.search("[,|]", glob):
                    message = f"{quote(glob)} is one name, and no tool has such a name"
                    help = "`*` is the only wildcard: use it, or give each tool a term or a member of its own"
                    yield catalogue.JOINED_ENTRIES.at(
                        narrow(when, *_within(when, glob, start, end)), message, help, check
                    )
            yield from (found for found in _thousands(check, when, term, start, end) if not found.stops_loading)


def _within(when: When, text: str, start: int, end: int) -> tuple[int, int]:
    """Where a term has this text, or all of the term if it was written with escapes."""
    found = re.compile(rf"""(["']){re.escape(text)}\1""").search(when.value, start, end)
    return (found.start() + 1, found.end() - 1) if found and text else (start, end)


def _globs(term: Term) -> list[str]:
    members = (operand.text for operand in operands_of(term) if operand.source == model.GLOB.name)
    return [term.glob] if isinstance(term, Fits) else list(members)


def _tool_globs(term: Term) -> list[str]:
    named = (operand.text for operand in operands_of(term) if operand.source in _NAMES_TOOLS)
    return [term.glob] if isinstance(term, ToolIs) else list(named)


def _misplaced(term: Term, stages: list[model.Stage]) -> Fault | None:
    if isinstance(term, ToolIs) and (unfit := [stage.name for stage in stages if not stage.has_tool]):
        message = f"`tool is` can never hold on {listed(unfit)}, where there is no tool"
        help = "remove the term, or use a tool stage"
    elif not isinstance(term, ValueTerm) or not model.VALUES[term.value.source].needs_call:
        return None
    elif unfit := [stage.name for stage in stages if not stage.is_call]:
        name = term.value.source
        message = f"`{name}` can never hold on {listed(unfit)}, which does not see a call's arguments"
        help = "put a `log` check on `tool_use`, and test it here with `fired`"
    else:
        return None
    return message, help if len(unfit) == len(stages) else f"move {listed(unfit)} to a check without this term"


def _mistyped(term: Term) -> Fault | None:
    if not isinstance(term, ValueTerm):
        return None
    value, *others = operands_of(term)
    spelt, sources = spell_operand(value), {other.source for other in others}
    if "" in _tool_globs(term):
        return "the tool's name is empty, so no call has it", 'name a tool, or write `"*"` for all of them'
    if value.source in _NOUNS and (isinstance(term, Compares) or model.NUMBER.name in sources):
        message = f"{quote(spelt)} is never a number"
        return message, "test it with `in [...]`, and put each member in quotes"
    if value.source in _COUNTS and (isinstance(term, Fits | Matches) or model.GLOB.name in sources):
        return f"{quote(spelt)} is a number, and not text", "compare it, as with `>= 3`, or list numbers: `in [1, 2]`"
    return None


def _is_address(glob: str) -> bool:
    # With no `@`, a star has to stand for it.
    samples = [glob] if "@" in glob else [f"{glob[:at]}a@a{glob[at + 1 :]}" for at in (glob.find("*"), glob.rfind("*"))]
    samples = [sample.replace("*", "a") for sample in samples]
    return ("@" in glob or "*" in glob) and any(addresses_in(sample) == [sample] for sample in samples)


def _is_domain(glob: str) -> bool:
    return bool(_NAME.fullmatch(glob.replace("*", "a")))


def _is_host(glob: str) -> bool:
    if "*" in glob:
        return _is_domain(glob) or bool(_IPV6_GLOB.fullmatch(glob))
    return glob in (host_in(f"https://{glob}"), host_in(f"https://[{glob}]"))


_CAN_FIT = {model.ADDRESS.name: _is_address, model.DOMAIN.name: _is_domain, model.HOST.name: _is_host}


def _name_in(glob: str) -> str:
    found = _NAME_WITHIN.match(glob.strip().lower())
    name = found[1].strip("[]").rstrip(".") if found else ""
    return f"*{name}" if name.startswith(".") else name


def _unfit_glob(value: Operand, glob: str) -> Fault | None:
    if value.source not in _CAN_FIT or _CAN_FIT[value.source](glob.lower()):
        return None
    is_address, name = value.source == model.ADDRESS.name, _name_in(glob)
    meant = ((addresses_in(glob) or [f"*@{name}"])[0] if is_address else name) if name else ""
    if re.fullmatch(r"input|context\.[\w-]+", glob):
        help = f"did you mean {quote(glob)}, in a list and without quotes?"
    elif not re.search(r"[,;|{?]", glob.partition("/")[0]) and meant and _CAN_FIT[value.source](meant):
        help = f"did you mean {quote(meant)}?"
    else:
        sample = "*@acme.example" if is_address else "*.acme.example"
        help = f"write one {_NOUNS[value.source]} for each member; `*` is the only wildcard, as in `{sample}`"
    return f"no {_NOUNS[value.source]} fits {quote(glob)}, and `{value.source}` gives nothing else", help


def _raw_glob(term: ValueTerm, glob: str) -> Fault | None:
    if _RAW_ADDRESS.fullmatch(glob):
        reader, meant, risk = model.ADDRESS, re.sub(r"(?<!\.)[*>]+$", "", glob), "a second address"
    elif _RAW_URL.fullmatch(glob) or (_RAW_NAME.fullmatch(glob) and _URL_KEY.search(term.value.path[-1])):
        reader, meant, risk = model.HOST, _name_in(glob).rstrip("*"), "another host"
    else:
        return None
    meant = re.sub(r"^\*(?=\w)", "", meant) if reader is model.HOST else meant
    test = f'{term.operator} ["{meant}"]' if isinstance(term, Among) else f'is "{meant}"'
    right = f"{spell_operand(Operand(reader.name, path=term.value.path))} {test}"
    return f"{quote(glob)} is matched against raw text, where `*` also takes in {risk}", f"write {quote(right)}"


def _thousands(check: Check, when: When, term: Term, start: int, end: int) -> Iterator[Diagnostic]:
    """`[200,404]` is surely two members, `[1,000]` is surely meant as one, and `[1,500]` may be either."""
    for found in _THOUSANDS.finditer(when.value, start, end) if isinstance(term, Among) else ():
        if found[1] and (",0" in found[1] or found[1].index(",") < 3):
            code = catalogue.SPLIT_NUMBER if ",0" not in found[1] else catalogue.INVALID_CONDITION
            message = f"{quote(found[1])} is read as {found[1].count(',') + 1} members, and not as one number"
            help = f"write `{found[1].replace(',', '')}`, or put a space after each comma"
            yield code.at(narrow(when, *found.span()), message, help, check)
