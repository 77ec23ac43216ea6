// Holds one conversation through an official TypeScript client, and prints what it saw.
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const [modules, flavour, wayJSON, callsJSON] = process.argv.slice(2);
const { command, gate } = JSON.parse(wayJSON);
const require = createRequire(`${modules}/`);

const v1 = flavour === "v1";
const { Client } = require(v1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = require(v1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");
// The first version names a method by its schema.
const method = (name, schema) => (v1 ? require("@modelcontextprotocol/sdk/types.js")[schema] : name);

const client = new Client(
  { name: "typescript-sdk", version: "1" },
  { capabilities: { sampling: {}, elicitation: {}, roots: {} }, ...(v1 ? {} : { versionNegotiation: { mode: "auto" } }) },
);
client.setRequestHandler(method("sampling/createMessage", "CreateMessageRequestSchema"), () => ({
  role: "assistant",
  model: "none",
  content: { type: "text", text: "a sampled word" },
}));
client.setRequestHandler(method("elicitation/create", "ElicitRequestSchema"), () => ({
  action: "accept",
  content: { name: "Elicited Name" },
}));
client.setRequestHandler(method("roots/list", "ListRootsRequestSchema"), () => ({ roots: [{ uri: "file:///the-root" }] }));

const seen = { progress: [], errors: [] };
client.onerror = (error) => seen.errors.push(String(error));
// The SDK's own callback misses a report that arrives in one read with the result.
client.setNotificationHandler(method("notifications/progress", "ProgressNotificationSchema"), ({ params }) => {
  seen.progress.push(params);
});

const transport = new StdioClientTransport({ command: command[0], args: command.slice(1) });
if (v1) transport.setProtocolVersion = (version) => (seen.version = version);
await client.connect(transport);
seen.version ??= client.getNegotiatedProtocolVersion();
seen.server = client.getServerVersion();
seen.tools = (await client.listTools()).tools;
seen.prompts = (await client.listPrompts()).prompts;
seen.resources = (await client.listResources()).resources;
seen.templates = (await client.listResourceTemplates()).resourceTemplates;

writeFileSync(gate, "");
for (const { progress, ...params } of JSON.parse(callsJSON)) {
  seen[params.name] = await client.callTool(progress ? { ...params, _meta: { progressToken: "the-token" } } : params);
}
console.log(JSON.stringify(seen));
await client.close();
