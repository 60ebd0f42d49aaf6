import os

from harness import SKILLS, TOOLS, play
from pydantic_ai import Agent, Tool
from pydantic_ai.capabilities import Capability
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel

Agent.instrument_all(InstrumentationSettings(include_content="NO_CONTENT" not in os.environ))
skills = [
    Capability(id=folder.name, description=folder.name, instructions="Look it up.", defer_loading=True)
    for folder in SKILLS.iterdir()
]
tools = [Tool(TOOLS[0], defer_loading=True), *TOOLS[1:]]
play(Agent(OpenAIChatModel("scripted"), tools=tools, capabilities=skills).run_sync)
