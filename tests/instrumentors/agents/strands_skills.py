from harness import SKILLS, TOOLS, play
from strands import Agent, AgentSkills, tool
from strands.models.openai import OpenAIModel


def ask(script):
    model, skills = OpenAIModel(model_id="scripted"), AgentSkills(skills=str(SKILLS))
    Agent(model, tools=list(map(tool, TOOLS)), plugins=[skills], callback_handler=None)(script)


play(ask)
