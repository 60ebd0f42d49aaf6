from agents import Agent, Runner, function_tool, set_trace_processors
from harness import TOOLS, play
from opentelemetry.instrumentation.openai_agents import OpenAIAgentsInstrumentor

set_trace_processors([])  # the SDK's own exporter would post to OpenAI
OpenAIAgentsInstrumentor().instrument()
tools = list(map(function_tool, TOOLS))
triage = Agent(
    "triage",
    tools=tools[:2],
    handoffs=[Agent("Billing Desk", tools=tools, model="scripted")],
    model="scripted",
)
play(lambda script: Runner.run_sync(triage, script))
