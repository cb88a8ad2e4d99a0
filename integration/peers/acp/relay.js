// Drives agent.js through `realmctl acp --`, and directly as the control. The
// workspace holds .env, and its parent holds outside.txt.
import assert from "node:assert/strict";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { connect, eventually } from "./editor.js";

const puppet = ["node", fileURLToPath(new URL("agent.js", import.meta.url))];
const direct = await connect(...puppet);
const editor = await connect("realmctl", "acp", "--", ...puppet);
const order = async (what, to = editor) => JSON.parse(await to.say(JSON.stringify(what)));
const refusal = async (request, params) => (await order({ request, params })).error;
async function ask(request, params) {
	const { result, error } = await order({ request, params });
	assert.equal(error, undefined);
	return result;
}

// The agent's own tools are confined.
writeFileSync(".env.local", "SAVED=while the agent runs");
await ask("terminal/wait_for_exit", await ask("terminal/create", { command: "true" }));
for (const read of [".env", ".env.local", "../outside.txt"]) {
	assert.ok((await order({ read }, direct)).result, read);
	assert.ok((await order({ read })).error, read);
}

// Nothing that would act on the host reaches the editor.
const path = resolve("a.txt");
for (const to of [direct, editor]) {
	await order({ request: "fs/write_text_file", params: { path, content: "one\ntwo 🌍\nthree\n" } }, to);
	await order({ request: "fs/read_text_file", params: { path } }, to);
	await order({ request: "terminal/create", params: { command: "true" } }, to);
	await order({ notify: "_editor/open" }, to);
	await order({ request: "_editor/run" }, to);
}
assert.equal(direct.onHost.length, 5);
assert.equal((await refusal("mcp/message", {})).code, -32601);
await order({ notify: "fs/write_text_file", params: { path, content: "from a notification" } });
assert.equal(direct.introduction.authMethods.length, 2);
assert.deepEqual(editor.introduction.authMethods, [{ id: "key", name: "Key" }]);
const { capabilities } = (await order({})).result;
assert.ok(capabilities.terminal && capabilities.fs.writeTextFile && !capabilities.auth?.terminal && !capabilities._meta);
await direct.close();

// Folders.
symlinkSync("..", "up");
symlinkSync(process.cwd(), "../alias");
for (const folders of [{ cwd: "/" }, { cwd: resolve("up") }, { cwd: `${process.cwd()}-2` }, { cwd: process.cwd(), additionalDirectories: ["/etc"] }]) {
	for (const method of ["session/new", "session/load"]) {
		await assert.rejects(editor.agent.request(method, { sessionId: "one", mcpServers: [], ...folders }), (error) => error.data.code === "PATH_ESCAPE");
	}
}
await editor.agent.request("session/new", { cwd: resolve("../alias"), mcpServers: [] });
assert.equal((await order({})).result.cwd, process.cwd());

// Files.
assert.equal(readFileSync(path, "utf8"), "one\ntwo 🌍\nthree\n");
assert.equal((await ask("fs/read_text_file", { path, line: 2, limit: 1 })).content, "two 🌍\n");
assert.equal((await ask("fs/read_text_file", { path, limit: 0 })).content, "");
const large = "é".repeat(2 << 20);
await ask("fs/write_text_file", { path, content: large });
assert.ok((await ask("fs/read_text_file", { path })).content === large);
writeFileSync(path, large + large);
assert.equal((await refusal("fs/read_text_file", { path })).data.code, "LIMIT_EXCEEDED");
assert.equal((await refusal("fs/read_text_file", { path: resolve("none") })).code, -32002);
assert.equal((await refusal("fs/read_text_file", { path: resolve(".env") })).data.code, "CREDENTIAL_PATH_DENIED");
assert.equal((await refusal("fs/write_text_file", { path: resolve("../new.txt"), content: "" })).data.code, "PATH_ESCAPE");
assert.ok(!existsSync("../new.txt"));

// Terminals.
async function run(params) {
	const terminal = await ask("terminal/create", params);
	const { exitCode } = await ask("terminal/wait_for_exit", terminal);
	const { output, truncated } = await ask("terminal/output", terminal);
	await ask("terminal/release", terminal);
	assert.equal((await refusal("terminal/output", terminal)).code, -32002);
	return [exitCode, output, truncated];
}
const env = [{ name: "WORD", value: "it's $never-logged" }];
assert.deepEqual(await run({ command: "printenv", args: ["WORD"], env }), [0, "it's $never-logged\n", false]);
assert.deepEqual(await run({ command: 'echo "$WORD" >&2; exit 3', env }), [3, "it's $never-logged\n", false]);
assert.deepEqual(await run({ command: "printf", args: ["🌍🌍"], outputByteLimit: 6 }), [0, "🌍", true]);
assert.equal((await run({ command: "cat", args: ["../outside.txt"] }))[0], 1);
assert.equal((await refusal("terminal/create", { command: "true", cwd: "/etc" })).data.code, "PATH_ESCAPE");
assert.equal((await refusal("terminal/create", { command: "true", env: [{ name: "a;b", value: "" }] })).data.code, "SCHEMA_INVALID");

const crashed = await ask("terminal/create", { command: "kill -SEGV $$" });
assert.deepEqual(await ask("terminal/wait_for_exit", crashed), { exitCode: null, signal: "SIGSEGV" });
const exited = await ask("terminal/create", { command: "exit 139" });
assert.deepEqual(await ask("terminal/wait_for_exit", exited), { exitCode: 139, signal: null });

const server = await ask("terminal/create", { command: "echo listening; sleep 300" });
await eventually(async () => (await ask("terminal/output", server)).output);
const update = { sessionUpdate: "tool_call", toolCallId: "serve", title: "Serve", content: [{ type: "terminal", ...server }] };
await order({ notify: "session/update", params: { update } });
await ask("terminal/kill", server);
assert.equal((await ask("terminal/wait_for_exit", server)).signal, "SIGKILL");
const shown = editor.updates.filter((u) => u.toolCallId === "serve").map((u) => u.content[0].content.text);
assert.deepEqual(shown, ["```\nlistening\n```\n", "```\nlistening\n```\n"]);

// The conversation itself passes both ways.
const options = [{ optionId: "yes", name: "Allow", kind: "allow_once" }];
assert.equal((await ask("session/request_permission", { toolCall: { toolCallId: "serve" }, options })).outcome.optionId, "yes");
const waiting = editor.prompt('{"wait":true}');
const cancelling = setInterval(() => editor.agent.notify("session/cancel", { sessionId: editor.sessionId }), 20);
assert.equal((await waiting).stopReason, "cancelled");
clearInterval(cancelling);

assert.deepEqual(editor.onHost, []);
await assert.rejects(editor.prompt('{"exit":7}'), /the agent exited with status 7/);
assert.equal(await editor.exited, 7);
