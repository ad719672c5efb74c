import base64
import copy
import dataclasses
import datetime
import email.message
import enum
import io
import json
import pickle
import re
import struct
import subprocess
import sys
import threading
import traceback
import uuid
import wave
import zlib
from collections import OrderedDict, UserDict, UserString, defaultdict, deque, namedtuple
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PurePosixPath
from types import MappingProxyType, SimpleNamespace
from xml.etree import ElementTree

import anyio
import attrs
import httpx
import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import types
from starlette.datastructures import QueryParams

from otari_guardrails.runtime import Guard
from otari_guardrails.vm.text.redaction import Redaction
from tests.support.policies import KEY, KEY_PATTERN, blocklist, guard_of, regex

PATTERN = rf"\b{KEY_PATTERN}"
BLOCKS = guard_of(regex(PATTERN, stage="tool_output"), regex(PATTERN, stage="tool_use"))
REDACTS = guard_of(regex(PATTERN, stage="tool_output", on_fail="redact"))
# In a `repr`, the line break becomes `\n`, and no word starts at the key.
SECRET, CLEAN = f"key:\n{KEY} é", "key:\n[redacted] é"

Pair = namedtuple("Pair", "name text")


class Label(str):
    pass


@dataclasses.dataclass(frozen=True, slots=True)
class Row:
    text: object
    when: datetime.date = datetime.date(2024, 1, 2)


@attrs.frozen
class Entry:
    text: str


class Record(msgspec.Struct, frozen=True):
    text: str


class Model(pydantic.BaseModel, extra="allow", frozen=True):
    text: str
    _raw: str = ""

    def model_post_init(self, _):
        self._raw = self.text

    @pydantic.computed_field
    def line(self) -> str:
        return f"> {self.text}"


class Page:
    def __init__(self, text):
        self.text, self._raw = text, text.encode()

    def __str__(self):
        return f"page: {self.text}"

    def __eq__(self, other):
        return vars(self) == vars(other)


class Handle:
    def __init__(self, text):
        self._page = Page(text)

    def __eq__(self, other):
        return vars(self) == vars(other)


class ApiError(Exception):
    def __init__(self, status, *, body):
        super().__init__(status)
        self.body = body

    def __str__(self):
        return f"{self.args[0]}: {self.body['detail']}"


def encoded(data):
    return base64.b64encode(data).decode()


def mcp_result(text):
    return types.CallToolResult(
        content=[
            types.TextContent(text=text),
            types.EmbeddedResource(resource=types.TextResourceContents(uri="note://a", text=text)),
            blob(text.encode()),
        ],
        structured_content={"rows": [{"text": text, "n": 1}]},
        _meta={"note": text},
    )


def blob(data):
    return types.EmbeddedResource(resource=types.BlobResourceContents(uri="note://b", blob=encoded(data)))


def on_the_wire(model):
    return model.model_dump(by_alias=True, mode="json", exclude_none=True)


SHAPES = {
    "json": lambda text: {"a": [1, 2.5, None, True, text], 7: (text,)},
    "keys that read alike": lambda text: {1: text, "1": "other"},
    "str subclass": Label,
    "nested str subclass": lambda text: [Label(text)],
    "bytes": lambda text: text.encode(),
    "bytearray": lambda text: bytearray(text.encode()),
    "memoryview": lambda text: memoryview(text.encode()),
    "json in bytes": lambda text: msgspec.json.encode({"a": text}),
    "set": lambda text: {text, 1, "other"},
    "frozenset": lambda text: frozenset([text]),
    "deque": lambda text: deque([text], 3),
    "named tuple": lambda text: Pair("a", text),
    "ordered dict": lambda text: OrderedDict(a=text),
    "default dict": lambda text: defaultdict(list, a=text),
    "user dict": lambda text: UserDict(a=text),
    "user string": UserString,
    "mapping proxy": lambda text: MappingProxyType({"a": text}),
    "path": lambda text: {"file": PurePosixPath("/srv", text), "id": uuid.UUID(int=1), "cost": Decimal("1.5")},
    "dataclass": lambda text: Row([Row(text)]),
    "attrs": Entry,
    "msgspec": Record,
    "pydantic": lambda text: Model(text=text, more=text),
    "namespace": lambda text: SimpleNamespace(text=text),
    "object": Page,
    "private state": Handle,
    "key": lambda text: {"a": 1, text: 2, "z": 3},
    "key beside an object": lambda text: OrderedDict({"a": Row(1), text: 2, "z": 3}),
    "blob in json": lambda text: json.dumps(on_the_wire(blob(text.encode()))),
    "mcp result": mcp_result,
    "mcp result as a dict": lambda text: on_the_wire(mcp_result(text)),
    "mcp blocks": lambda text: mcp_result(text).content,
    "blob": lambda text: blob(text.encode()),
    "blob as a dict": lambda text: on_the_wire(blob(text.encode())),
    "text called an image": lambda text: {"type": "image", "mimeType": "image/png", "data": text},
    "svg": lambda text: types.ImageContent(data=encoded(f"<svg>{text}</svg>".encode()), mime_type="image/svg+xml"),
    "text after a signature": lambda text: {"type": "image", "data": encoded(f"GIF89a {text}".encode())},
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_shape_is_read_and_keeps_its_type_when_redacted(shape):
    original, harmless = shape(SECRET), shape("fine.")
    for decide in (BLOCKS.tool_output_sync, BLOCKS.tool_use_sync):
        assert decide("t", original).blocked
        assert decide("t", harmless).text is harmless
    decision = REDACTS.tool_output_sync("t", original)
    assert (decision.redacted, decision.blocked, list(decision.errors)) == (True, False, [])
    assert decision.text == shape(CLEAN)
    assert type(decision.text) is type(original)
    assert KEY not in repr(decision.text)
    assert original == shape(SECRET)


@given(st.lists(st.sampled_from([lambda x: [0, x], lambda x: {"k": x, "b": b"ok"}, lambda x: Pair(1, x), Row])))
def test_shapes_nest(wrappers):
    secret, clean = SECRET, CLEAN
    for wrap in wrappers:
        secret, clean = wrap(secret), wrap(clean)
    assert REDACTS.tool_output_sync("t", secret).text == clean


def noted(text):
    error = ValueError("failed")
    error.add_note(text)
    return error


ERRORS = {
    "message": ValueError,
    "key error": KeyError,
    "os error": lambda text: FileNotFoundError(2, "No such file", text),
    "process": lambda text: subprocess.CalledProcessError(1, ["build"], stderr=text.encode()),
    "own str": lambda text: ApiError(500, body={"detail": text}),
    "note": noted,
    "group": lambda text: ExceptionGroup("two failed", [OSError("fine"), ValueError(text)]),
}


def everything_in(error):
    return repr(error), str(error), vars(error), traceback.format_exception(error)


@pytest.mark.parametrize("make", ERRORS.values(), ids=ERRORS)
def test_an_error_is_read_whole_and_rebuilt_in_its_type(make):
    original = make(SECRET)
    assert BLOCKS.tool_output_sync("t", original).blocked
    assert not BLOCKS.tool_output_sync("t", make("fine")).blocked
    assert everything_in(REDACTS.tool_output_sync("t", original).text) == everything_in(make(CLEAN))
    assert everything_in(original) == everything_in(make(SECRET))


@pytest.mark.parametrize("link", ["__cause__", "__context__"])
def test_a_redacted_error_loses_its_cause_and_its_handles(link):
    error, earlier = RuntimeError("failed"), ValueError(SECRET)
    setattr(error, link, earlier)
    setattr(earlier, link, error)
    error.response = Page(SECRET)
    assert BLOCKS.tool_output_sync("t", error).blocked
    twin = REDACTS.tool_output_sync("t", error).text
    assert (repr(twin), getattr(twin, link), twin.response) == ("RuntimeError('failed')", None, None)
    assert KEY.encode() not in pickle.dumps(twin)


# Valid base64 of three-byte groups, so that the key shows in the encoded form of whatever holds it in step.
SPELLS_KEY = base64.b64decode(f"+++/{KEY}/+++")


def png(extra=SPELLS_KEY):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    rest = chunk(b"prVt", b"\0" + extra) + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + header + rest


def wav():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\0" + SPELLS_KEY)
    return file.getvalue()


MEDIA = [
    types.ImageContent(data=encoded(png()), mime_type="image/png"),
    types.AudioContent(data=encoded(wav()), mime_type="audio/wav"),
    blob(png()),
]


@pytest.mark.parametrize(
    "block",
    [*MEDIA, *map(on_the_wire, MEDIA), {"type": "image", "source": {"type": "base64", "data": encoded(png())}}],
)
def test_real_media_neither_hits_nor_changes(block):
    assert KEY in str(block)
    assert not BLOCKS.tool_output_sync("t", [block]).blocked
    assert REDACTS.tool_output_sync("t", [copy.deepcopy(block), SECRET]).text == [block, CLEAN]


def test_chance_words_in_the_bytes_of_an_image_do_not_hit():
    guard = guard_of(blocklist("fig", stage="tool_output"))
    assert not guard.tool_output_sync("t", png(b"\x93fig\x01")).blocked
    assert guard.tool_output_sync("t", png(b"a whole sentence about a fig")).blocked


class Kept(str):
    def __init__(self, text):
        self.source = text


class Constant:
    name = SECRET

    def __init__(self):
        self.size = 1

    def __str__(self):
        return self.name


class Table:
    def __repr__(self):
        return "[...]"

    def tolist(self):
        return [SECRET]


@pytest.mark.parametrize(
    "value",
    [
        enum.Enum("Choice", {"A": SECRET}).A,
        [enum.StrEnum("Choice", {"A": SECRET}).A],
        Kept(SECRET),
        Constant(),
        Table(),
        png(SECRET.encode()),
        blob(png()[:16] + SECRET.encode()),
        blob(b"%PDF-1.7\n\xe2 " + SECRET.encode()),
        blob(b"\xe9 " + SECRET.encode()),
        {"type": "image", "mimeType": "image/png", "data": KEY},
        {"type": "image", "mimeType": "image/png", "data": f"iVBORw0KGgo/{KEY}"},
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_match_that_cannot_be_taken_out_blocks(value):
    assert BLOCKS.tool_output_sync("t", value).hits
    decision = REDACTS.tool_output_sync("t", value)
    assert decision.blocked
    assert decision.errors
    assert KEY not in f"{decision.text} {[error.message for error in decision.errors]}"


class Broken:
    def __str__(self):
        raise RuntimeError(SECRET)


def circular():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize("make", [Broken, circular, lambda: [10**5000], lambda: {b"a": SECRET, "a": "fine"}])
def test_what_cannot_be_read_blocks(make):
    decision = BLOCKS.tool_output_sync("t", make())
    assert decision.blocked
    assert {error.kind for error in decision.errors} == {"unchecked"}
    assert KEY not in decision.text + decision.errors[0].message


def test_an_iterator_blocks_and_is_not_used_up():
    rows = iter(["a", "b"])
    assert BLOCKS.tool_output_sync("t", {"rows": rows}).blocked
    assert list(rows) == ["a", "b"]


def test_plain_json_loads_none_of_the_rare_paths():
    script = (
        "import sys; from otari_guardrails.vm import model, subjects;"
        "print(subjects.Content(model.TOOL_USE, {'data': 'x'}).text(),"
        "'otari_guardrails.vm.text.objects' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == '{"data":"x"} False\n'


def showing(base, *arguments, method="__str__"):
    return type("Shows", (base,), {method: lambda self: SECRET})(*arguments)


class Repeated(Mapping):
    """Headers with a name that comes twice."""

    def __len__(self):
        return 2

    def __iter__(self):
        return iter("aa")

    def __getitem__(self, name):
        return "fine"

    def items(self):
        return [("a", SECRET), ("a", "fine")]


class FirstOnly(dict):
    def items(self):
        return [(name, values[0]) for name, values in dict.items(self)]


class Frame:
    """Like a data frame: its rows are out of Python's sight, and its exports leave some out."""

    def __init__(self):
        self._rows = ElementTree.fromstring(f"<row>{SECRET}</row>")

    def __repr__(self):
        return "[2 rows]"

    def to_dict(self):
        return {"a": "fine"}


def message_with_a_repeated_header():
    message = email.message.Message()
    message["a"], message["a"] = "fine", f"key {KEY}"
    return message


@pytest.mark.parametrize(
    "value",
    [
        showing(dict),
        showing(list, method="__repr__"),
        showing(str, "fine"),
        showing(int, 1),
        type("Shy", (), {"__str__": lambda self: "fine", "__repr__": lambda self: SECRET})(),
        showing(Row, "fine", method="__repr__"),
        Repeated(),
        FirstOnly(a=["fine", SECRET]),
        httpx.Headers([("a", f"key {KEY}"), ("a", "fine")]),
        QueryParams([("a", SECRET), ("a", "fine")]),
        message_with_a_repeated_header(),
        Frame(),
        ElementTree.fromstring(f"<a b='{KEY}'/>"),
        re.search("key", SECRET),
        *(SECRET.encode(codec) for codec in ("utf-16", "utf-16-le", "utf-32-be", "latin-1")),
        KEY.encode("utf-16-be"),
        zlib.compress(SECRET.encode()),
        blob(KEY.encode("utf-16-le")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_a_host_could_show_is_found_or_unchecked(value):
    for each in (value, {"rows": [value]}):
        assert BLOCKS.tool_output_sync("t", each).blocked
        assert REDACTS.tool_output_sync("t", each).blocked


def test_an_unreadable_object_is_named_and_a_kind_of_date_is_read():
    assert "`Frame`" in BLOCKS.tool_output_sync("t", [Row(Frame())]).errors[0].message
    assert not BLOCKS.tool_output_sync("t", [type("Stamp", (datetime.datetime,), {})(2024, 1, 2)]).blocked


@pytest.mark.parametrize("written", [lambda block: block, lambda block: [block], json.dumps])
@pytest.mark.parametrize(
    "block",
    [
        lambda data: {"type": "file", "mime_type": "text/plain", "base64": data},
        lambda data: {"type": "file", "source_type": "base64", "mime_type": "text/csv", "data": data},
        lambda data: {"type": "input_file", "filename": "a.txt", "file_data": f"data:text/plain;base64,{data}"},
        lambda data: {"type": "file", "file": {"file_data": f"data:text/plain;base64,{data}"}},
    ],
)
def test_a_text_file_in_a_frameworks_block_is_read(block, written):
    def holding(text):
        return written(block(base64.b64encode(text.encode()).decode()))

    assert BLOCKS.tool_output_sync("t", holding(f"key {KEY}")).blocked
    assert REDACTS.tool_output_sync("t", holding(f"key {KEY}")).text == holding("key [redacted]")
    assert BLOCKS.tool_output_sync("t", holding("no key")).verdict == "allow"


def test_a_field_that_is_only_called_blob_is_text():
    value = {"blob": "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"}
    assert BLOCKS.tool_output_sync("t", value).text is value
    for other in ({"uri": "gs://a", **value}, {"type": "image", "data": "uploads/cat1"}):
        assert BLOCKS.tool_output_sync("t", other).text is other
    assert REDACTS.tool_output_sync("t", {"blob": KEY}).text == {"blob": "[redacted]"}


@pytest.mark.parametrize("wrap", [list, tuple, deque, lambda items: dict(enumerate(items)), lambda items: Row(items)])
@pytest.mark.parametrize("leaf", ["a", 1, []])
def test_a_value_that_shares_its_lists_is_refused_before_it_is_written_out(wrap, leaf):
    value = leaf
    for _ in range(30):
        value = wrap([value] * 9)
    assert "5,000,000" in BLOCKS.tool_output_sync("t", value).errors[0].message


def test_a_long_string_that_is_repeated_counts_each_time():
    assert "64 MiB" in BLOCKS.tool_output_sync("t", ["x" * 1_000_000] * 90_000).errors[0].message


LARGE = {"rows": [{"id": n, "note": f"{n} {SECRET}"} for n in range(3000)]}


@pytest.mark.anyio
@pytest.mark.parametrize("value", [LARGE, json.dumps(LARGE), Row(LARGE)], ids=["value", "text", "object"])
async def test_large_content_is_checked_off_the_loop_and_its_events_come_on_it(value, monkeypatch):
    threads = {"work": set(), "events": set()}
    monkeypatch.setattr(Redaction, "applied", noting(Redaction.applied, threads["work"]))
    guard = Guard(REDACTS.program, on_event=noting(str, threads["events"]))
    assert (await guard.tool_output("t", value)).text == REDACTS.tool_output_sync("t", value).text
    assert threads["events"] == {threading.get_ident()} < threads["work"]
    threads["work"].clear()
    await guard.tool_output("t", {"a": SECRET})
    assert threads["work"] == {threading.get_ident()}


def noting(function, threads):
    return lambda *arguments: threads.add(threading.get_ident()) or function(*arguments)


@pytest.mark.anyio
async def test_a_cancelled_check_returns_at_once_stops_its_work_and_leaves_no_trace(monkeypatch):
    begun, may_go_on, ended, outcomes, events = threading.Event(), threading.Event(), threading.Event(), [], []
    mark = Redaction.mark

    def held(*arguments):
        begun.set()
        may_go_on.wait(30)
        try:
            outcomes.append(mark(*arguments))
        finally:
            ended.set()

    monkeypatch.setattr(Redaction, "mark", held)
    session = Guard(REDACTS.program, on_event=events.append).session()
    async with anyio.create_task_group() as group:
        group.start_soon(session.tool_output, "t", LARGE)
        await anyio.to_thread.run_sync(begun.wait, 30)
        group.cancel_scope.cancel()
    assert not ended.is_set()
    may_go_on.set()
    assert ended.wait(30)
    assert (outcomes, events, session.fired) == ([], [], frozenset())
