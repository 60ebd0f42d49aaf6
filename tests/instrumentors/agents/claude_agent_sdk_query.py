import asyncio

from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, query, tool
from harness import play


@tool("find_order", "Find an order.", {"query": str})
async def find_order(arguments):
    return {"content": [{"type": "text", "text": "Shipped."}]}


async def ask(script):
    options = ClaudeAgentOptions(
        mcp_servers={"shop": create_sdk_mcp_server("shop", tools=[find_order])},
        allowed_tools=["Skill", "mcp__shop__find_order"],
        setting_sources=["user"],
    )
    async for _ in query(prompt=f"<<{script}>>", options=options):
        pass


play(lambda script: asyncio.run(ask(script)))
