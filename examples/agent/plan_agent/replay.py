"""The agent as `pickwatch replay` and `run-probes` load it: `--agent plan_agent.replay:answer`."""

from plan_agent.graph import Agent
from plan_agent.models import model_for
from plan_agent.settings import Settings
from plan_agent.telemetry import instrument

# On import, since a replay listens to the tracer provider that it finds once the agent is loaded.
_settings = Settings.from_environment()
instrument(_settings)
_agent = Agent(model_for(_settings), _settings)


def answer(question: str) -> str | None:
    return _agent.run(question).answer
