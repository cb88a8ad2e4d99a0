// A host for the tests: one of the official clients, driven by JSON lines.
//
//   node host.mjs sdk|client-handshake|client-stateless COMMAND ARG...
//
// It first prints the server's tools. Each line {name, arguments, cancel} then
// makes a call, and is answered with {result, progress} or {failure, progress}.
// With cancel, the call is aborted at its first progress notification.
import { createInterface } from "node:readline";

const [kind, command, ...args] = process.argv.slice(2);
const old = kind === "sdk";
const { Client } = await import(old ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(old ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");

const options = kind === "client-stateless" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const client = new Client({ name: "realm-test", version: "1" }, options);
// Anything on stdout that is not protocol, and any answer to a cancelled call, ends up here.
client.onerror = (error) => console.log(JSON.stringify({ failure: `client error: ${error}` }));
await client.connect(new StdioClientTransport({ command, args }));

// Having listed the tools, a client checks each result against its output schema.
const { tools } = await client.listTools();
console.log(JSON.stringify({ tools }));

for await (const line of createInterface({ input: process.stdin })) {
  const { cancel, ...call } = JSON.parse(line);
  const abort = new AbortController();
  let progress = 0;
  const request = { signal: abort.signal };
  if (cancel) {
    request.onprogress = () => {
      progress++;
      abort.abort();
    };
  }
  try {
    const result = await (old ? client.callTool(call, undefined, request) : client.callTool(call, request));
    console.log(JSON.stringify({ result, progress }));
  } catch (error) {
    console.log(JSON.stringify({ failure: String(error), progress }));
  }
}
await client.close();
