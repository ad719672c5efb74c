"""The terms in which one suite drives every framework's real agent loop.

Each framework has a module `tests/support/drivers/NAME.py` with:

    async def run(guard, turns, tools, *, streamed) -> Run
    def attaches(guard) -> bool

`guard` may be a session, or None for the bare framework. The scripted model answers its nth request with the nth of
`turns`: a list of `Call`, or a list of text deltas. `tools` maps names to functions of one argument, `text`. A tool's
exception is reported to the model, in whatever way the framework offers for that.
"""

from dataclasses import dataclass


@dataclass
class Call:
    tool: str
    text: str


@dataclass
class Run:
    requests: list[str]  # all that each model request held
    deltas: list[str]  # the pieces of text that a streaming consumer received
    events: str  # everything else that the consumer could see, in full
    history: str  # the stored messages, in full
    final: str  # the run's result

    def everything(self):
        return "\n".join([*self.requests, "".join(self.deltas), self.events, self.history, self.final])
