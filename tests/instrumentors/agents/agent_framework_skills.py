import asyncio

from agent_framework import Agent, SkillsProvider
from agent_framework.openai import OpenAIChatCompletionClient
from harness import SKILLS, TOOLS, play


def ask(script):
    skills = SkillsProvider.from_paths(SKILLS, disable_load_skill_approval=True)
    agent = Agent(OpenAIChatCompletionClient(model="scripted"), tools=TOOLS, context_providers=[skills])
    asyncio.run(agent.run(script))


play(ask)
