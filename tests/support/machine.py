"""Short ways for a test to run the VM."""

from otari_guardrails import vm
from otari_guardrails.vm.model import MOMENTS, STAGES
from otari_guardrails.vm.outcome import Answer
from otari_guardrails.vm.state import State
from otari_guardrails.vm.subjects import Content, Evidence


def subject_at(place, value="", tool_name=None, **evidence):
    return Content(STAGES[place], value, tool_name) if place in STAGES else Evidence(MOMENTS[place], **evidence)


def gate_results(program, moment, **evidence):
    return vm.run(program, subject_at(moment, **evidence), answers={}).gates


def traced(program, subject, fired=(), answer=lambda rule: "fail"):
    """The outcome of a run that takes no short cut, and the outside calls that it asked for."""
    outcome = vm.run(program, subject, State(fired), trace=True)
    if requests := outcome.requests:
        outcome = outcome.resume({rule: Answer(answer(rule)) for request in requests for rule in request.rules})
    return outcome, requests
