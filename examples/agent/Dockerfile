# Built from the repository's root, by compose.yaml.
FROM docker.io/library/python:3.12-slim
COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[agent]" \
    && install --directory --owner 10001 --group 10001 /models /state
WORKDIR /src/examples/agent
ENV AGENT_STATE=/state HF_HOME=/models/hub HF_HUB_DISABLE_TELEMETRY=1 LANGSMITH_TRACING=false PYTHONUNBUFFERED=1
USER 10001:10001
ENTRYPOINT ["python", "-m", "plan_agent"]
