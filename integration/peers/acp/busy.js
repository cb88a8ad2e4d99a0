// Leaves a command running through either form, for the test to kill this editor.
import { fileURLToPath } from "node:url";
import { connect } from "./editor.js";

const script = "touch started; sleep 300";
if (process.argv[2] === "alone") {
	const { agent } = await connect("realmctl", "acp");
	await agent.request("_realm/tool", { tool: "exec", params: { script } });
} else {
	// The shell outlives the agent, so the end of its input is not enough.
	const agent = fileURLToPath(new URL("agent.js", import.meta.url));
	const { say } = await connect("realmctl", "acp", "--", "sh", "-c", 'node "$0"; sleep 300', agent);
	await say(JSON.stringify({ request: "terminal/create", params: { command: script } }));
}
