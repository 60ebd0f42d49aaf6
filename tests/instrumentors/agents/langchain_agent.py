import os

from harness import TOOLS, play
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor

LangChainInstrumentor().instrument()
if "openinference" in os.environ.get("INSTRUMENTORS", ""):
    OpenAIInstrumentor().instrument()

agent = create_agent(ChatOpenAI(model="scripted"), TOOLS)
play(lambda script: agent.invoke({"messages": [{"role": "user", "content": script}]}))
