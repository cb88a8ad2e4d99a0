// Runs Omp, with this program's arguments and stdio, against a scripted model.
// The script is the prompt: CALLS and a JSON list of [tool, arguments]. The
// model makes those calls in turn, and then says REPORT and, as JSON, the tools
// that it was offered and each result. Killing this program kills Omp.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { homedir, networkInterfaces } from "node:os";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "Omp must run with only loopback");

const textOf = ({ content }) => (Array.isArray(content) ? content.map((part) => part.text).join("\n") : (content ?? ""));

function nextMove({ messages, tools = [] }) {
	const start = messages.findLastIndex((message) => message.role === "user" && textOf(message).includes("CALLS "));
	const calls = JSON.parse(textOf(messages[start]).match(/CALLS (.*)/)[1]);
	const results = messages.slice(start).filter((message) => message.role === "tool").map(textOf);
	if (results.length === calls.length) {
		return [{ content: `REPORT ${JSON.stringify({ tools: tools.map((tool) => tool.function.name), results })}` }, "stop"];
	}
	const [name, input] = calls[results.length];
	const call = { index: 0, id: `call_${messages.length}`, type: "function", function: { name, arguments: JSON.stringify(input) } };
	return [{ tool_calls: [call] }, "tool_calls"];
}

const model = createServer(async (request, response) => {
	if (request.url !== "/v1/chat/completions") return response.writeHead(404).end();
	const [delta, finish_reason] = nextMove(await json(request));
	response.writeHead(200, { "content-type": "text/event-stream" });
	for (const choice of [{ delta: { role: "assistant", ...delta } }, { delta: {}, finish_reason }]) {
		response.write(`data: ${JSON.stringify({ id: "1", object: "chat.completion.chunk", model: "m", choices: [{ index: 0, ...choice }] })}\n\n`);
	}
	response.end("data: [DONE]\n\n");
}).listen(0, "127.0.0.1");
await once(model, "listening");

const folder = `${homedir()}/.omp/agent`;
const configure = (name, value) => writeFileSync(`${folder}/${name}`, JSON.stringify(value));
mkdirSync(folder, { recursive: true });
configure("config.yml", { disabledProviders: ["ollama", "llama.cpp", "lm-studio"], startup: { checkUpdate: false } });
configure("models.yml", {
	providers: { mock: { baseUrl: `http://127.0.0.1:${model.address().port}/v1`, api: "openai-completions", auth: "none", models: [{ id: "m" }] } },
});

const installed = (path) => fileURLToPath(new URL(`node_modules/${path}`, import.meta.url));
const omp = [installed("@oven/bun-linux-x64/bin/bun"), installed("@oh-my-pi/pi-coding-agent/dist/cli.js")];
const flags = "--model mock/m --no-session --no-title --no-lsp --no-skills --no-rules".split(" ");
const [code] = await once(spawn("setpriv", ["--pdeathsig", "KILL", ...omp, ...flags, ...process.argv.slice(2)], { stdio: "inherit" }), "exit");
process.exit(code ?? 1);
