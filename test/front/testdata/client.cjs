// Connects with the TypeScript SDK in whichever era the server offers, and calls one tool.
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");

async function main(url, tool) {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  await client.listTools();
  const result = await client.callTool({ name: tool, arguments: { echo: "hello" } });
  console.log(client.getNegotiatedProtocolVersion(), result.content[0].text);
  await client.close();
}

main(...process.argv.slice(2));
