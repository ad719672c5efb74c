"""The terms in which one suite drives every framework's real agent loop.

Each framework has a module `tests/support/drivers/NAME.py` with:

    async def run(guard, turns, tools, *, streamed) -> Run
    def attaches(guard) -> bool
    class Chat

`guard` may be a session, or None for the bare framework. The scripted model answers its nth request with the nth of
`turns`: a list of `Call`, or a list of text deltas. `tools` maps names to functions of one argument, `text`. A tool's
exception is reported to the model, in whatever way the framework offers for that.

A `Chat` is one conversation of several turns. It builds its agent anew at each step, and keeps between steps only what
a host would store, in its serialised form, so each step is as if in a new process:

    Chat(guard, tools, *, streamed, context=None, history=())
    async def say(text, turns) -> Run        the person's next message; `turns` is the script for this step alone
    async def answer(answers, turns) -> Run  for each of `Run.asked`: True, False, or the text to run it with instead
    async def trim()                         drops every message, as trimming or a summary does, and keeps the state
    async def forget()                       drops the adapter's state, and keeps the messages
    async def damage()                       puts `DAMAGED` in place of the session's stored state
    can_edit                                 whether the framework lets a person change a call's arguments

`context` is given in the framework's own way. `history` is what the host hands over before the first message: a list
of `User`, `Assistant` and `Past`. Every call of a chat has an id of its own. In a step's `Run`, `final` is what the
person is shown, which is the notice for a blocked message, and is empty while calls wait.
"""

from dataclasses import dataclass, field

DAMAGED = {"version": 2, "fired": "oak"}


@dataclass
class Call:
    tool: str
    text: str


@dataclass
class User:
    text: str


@dataclass
class Assistant:
    text: str


@dataclass
class Past:
    """A call and its result. `failed` marks it as an error, in the framework's own way."""

    tool: str
    text: str
    result: str
    failed: bool = False


@dataclass
class Run:
    requests: list[str]  # all that each model request held
    deltas: list[str]  # the pieces of text that a streaming consumer received
    events: str  # everything else that the consumer could see, in full
    history: str  # the stored messages, in full
    final: str  # the run's result
    asked: list[Call] = field(default_factory=list)  # the calls that wait for a person, in the model's order

    def everything(self):
        return "\n".join([*self.requests, "".join(self.deltas), self.events, self.history, self.final])


def recorder(ran):
    def tool(text: str) -> str:
        ran.append(text)
        return f"result of {text}"

    return tool
