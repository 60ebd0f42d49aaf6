import os

from harness import TOOLS, play
from pydantic_ai import Agent
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel

Agent.instrument_all(InstrumentationSettings(include_content="NO_CONTENT" not in os.environ))
play(Agent(OpenAIChatModel("scripted"), tools=TOOLS).run_sync)
