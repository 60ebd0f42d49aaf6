import asyncio

from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.adk.skills import load_skill_from_dir
from google.adk.tools.skill_toolset import SkillToolset
from harness import SKILLS, TOOLS, play

skills = SkillToolset([load_skill_from_dir(folder) for folder in SKILLS.iterdir()])
agent = Agent(name="shop", model=LiteLlm("openai/scripted"), tools=[skills, *TOOLS])
play(lambda script: asyncio.run(InMemoryRunner(agent).run_debug(script, quiet=True)))
