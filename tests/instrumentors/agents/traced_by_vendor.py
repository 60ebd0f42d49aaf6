"""MLflow and LangSmith, each around the OpenAI client or a LangChain agent, exporting over OTLP."""

import json
import os
import sys

from openai import OpenAI


def get_weather(query: str) -> str:
    """Look something up."""
    return f"Found {query}."


def send_email(query: str) -> str:
    """Send something."""
    return "Sent."


def loop(script):
    offered = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in tools]
    messages = [{"role": "user", "content": script}]
    while calls := (
        said := client.chat.completions.create(model="scripted", messages=messages, tools=offered)
        .choices[0]
        .message
    ).tool_calls:
        messages.append(said.model_dump(exclude_none=True))
        for call in calls:
            result = tools[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def langchain_agent(script):
    from langchain.agents import create_agent

    create_agent("openai:scripted", [get_weather, send_email]).invoke({"messages": [("user", script)]})


client, uses_langchain = OpenAI(), "LANGCHAIN" in os.environ
if os.environ["VENDOR"] == "mlflow":
    import mlflow

    (mlflow.langchain if uses_langchain else mlflow.openai).autolog()
    as_tool, as_turn = mlflow.trace(span_type="TOOL"), mlflow.trace(span_type="AGENT")
else:
    from langsmith import traceable, wrappers

    client = wrappers.wrap_openai(client)
    as_tool, as_turn = traceable(run_type="tool"), traceable
tools = {tool.__name__: as_tool(tool) for tool in (get_weather, send_email)}
for script in sys.argv[1:]:
    as_turn(langchain_agent if uses_langchain else loop)(script)
