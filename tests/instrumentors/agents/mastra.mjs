import { createOpenAI } from "@ai-sdk/openai";
import { Mastra } from "@mastra/core";
import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { Observability } from "@mastra/observability";
import { OtelExporter } from "@mastra/otel-exporter";
import { z } from "zod";

const names = ["get_weather", "send_email", "search_docs"];
const tool = (id) =>
  createTool({ id, description: id, inputSchema: z.object({ query: z.string() }), execute: async () => "Done." });
const shop = new Agent({
  id: "shop",
  name: "shop",
  instructions: "Help.",
  model: createOpenAI({ baseURL: process.env.OPENAI_BASE_URL }).chat("scripted"),
  tools: Object.fromEntries(names.map((name) => [name, tool(name)])),
});
const custom = { endpoint: `${process.env.OTEL_EXPORTER_OTLP_ENDPOINT}/v1/traces`, protocol: "http/protobuf" };
const exporters = [new OtelExporter({ provider: { custom } })];
const observability = new Observability({ configs: { otel: { serviceName: "shop", exporters } } });
const mastra = new Mastra({ agents: { shop }, observability });

for (const prompt of process.argv.slice(2)) {
  await mastra.getAgent("shop").generate(prompt);
}
await observability.shutdown();
