from importlib import import_module

import pytest


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["openai_agents", "pydantic_ai", "langchain"])
def driver(request):
    return import_module(f"tests.support.drivers.{request.param}")


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param
