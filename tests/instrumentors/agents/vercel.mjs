// The Vercel AI SDK with the stock OTLP JSON exporter, which sends a chunked body.
import { createOpenAI } from "@ai-sdk/openai";
import { OpenTelemetry } from "@ai-sdk/otel";
import { trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
registerTelemetry(new OpenTelemetry());

const lookUp = tool({ inputSchema: z.object({ query: z.string() }), execute: async () => "Done." });
const settings = {
  model: createOpenAI({ baseURL: process.env.OPENAI_BASE_URL }).chat("scripted"),
  tools: { get_weather: lookUp, send_email: lookUp, search_docs: lookUp },
  stopWhen: stepCountIs(9),
};

for (const prompt of process.argv.slice(2)) {
  const attributes = { "pickwatch.query_id": prompt };
  await trace.getTracer("app").startActiveSpan("turn", { attributes }, async (span) => {
    try {
      await (process.env.STREAM ? streamText({ ...settings, prompt }).text : generateText({ ...settings, prompt }));
    } catch (error) {
      console.error(`${prompt}: ${error}`);
    }
    span.end();
  });
}
await provider.shutdown();
