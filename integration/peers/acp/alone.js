// Drives `realmctl acp`. The workspace holds .env, and its parent holds outside.txt.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { connect, eventually } from "./editor.js";

const { agent, introduction, sessionId, updates, say, close } = await connect("realmctl", "acp");
const call = (tool, params, options) => agent.request("_realm/tool", { tool, params, sessionId }, options);
async function value(tool, params) {
	const outcome = await call(tool, params);
	assert.ok(outcome.ok, outcome.text);
	return outcome.value;
}

assert.equal(introduction.protocolVersion, 1);
assert.ok(introduction.agentCapabilities._meta.realm.tools.find((tool) => tool.name === "exec").inputSchema.properties.argv);
const { availableCommands } = await eventually(() => updates.find((update) => update.availableCommands));
assert.deepEqual(availableCommands.map((command) => command.name), ["status", "retry"]);
await assert.rejects(agent.request("session/new", { cwd: "/", mcpServers: [] }), (error) => error.data.code === "PATH_ESCAPE");
await assert.rejects(agent.request("session/prompt", { sessionId: "none", prompt: [] }), { code: -32002 });
await assert.rejects(agent.request("_realm/none", {}), { code: -32601 });

await value("write", { path: "notes/a.txt", content: "one 🌍\n" });
await value("edit", { path: "notes/a.txt", edits: [{ old: "one", new: "two" }] });
assert.equal(readFileSync("notes/a.txt", "utf8"), "two 🌍\n");
assert.equal((await value("read", { path: "notes/a.txt" })).content, "two 🌍\n");
assert.equal((await value("exec", { argv: ["cat", "notes/a.txt"] })).stdout, "two 🌍\n");
assert.deepEqual((await value("list", { path: "notes" })).entries, [{ name: "a.txt", kind: "file" }]);
assert.equal((await value("search", { path: "notes", pattern: "two" })).matches[0].path, "notes/a.txt");
await value("remove", { path: "notes", recursive: true });
assert.ok(!existsSync("notes"));
assert.equal((await agent.request("realm/tool", { tool: "status" })).value.state, "active");

for (const [code, tool, params] of [
	["CREDENTIAL_PATH_DENIED", "read", { path: ".env" }],
	["PATH_ESCAPE", "read", { path: "../outside.txt" }],
	["PROTECTED_PATH_DENIED", "write", { path: ".envrc", content: "" }],
	["SCHEMA_INVALID", "exec", { argv: ["true"], env: {} }],
	["SCHEMA_INVALID", "none", {}],
	["TOOL_TIMEOUT", "exec", { argv: ["sleep", "300"], timeoutMs: 50 }],
]) {
	const outcome = await call(tool, params);
	assert.deepEqual([outcome.ok, outcome.error.code], [false, code]);
	assert.ok(outcome.error.hint && outcome.text.startsWith(code));
}

const abort = new AbortController();
for (const [name, options, cancel] of [
	["by-session", {}, () => agent.notify("session/cancel", { sessionId })],
	["by-request", { cancellationSignal: abort.signal }, () => abort.abort()],
]) {
	const running = call("exec", { script: `echo $$ >/tmp/pid; touch ${name}; exec sleep 300` }, options);
	await eventually(() => existsSync(name));
	await cancel();
	assert.equal((await running).error.code, "CANCELLED");
	assert.equal((await value("exec", { script: "kill -0 $(cat /tmp/pid)" })).exitCode, 1);
}

assert.match(await say("hello"), /\/status or \/retry/);
assert.match(await say("/status"), /state: active/);
execFileSync("realmctl", ["down"]);
await eventually(async () => /state: unbound/.test(await say("/status")));
assert.match(await say("/retry"), /state: active/);
assert.equal(await close(), 0);
