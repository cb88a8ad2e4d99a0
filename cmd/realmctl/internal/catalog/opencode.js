// Realm's plugin for opencode, which has no command hooks. It tells the
// session where each prompt and tool call begins and ends.
import { execFile } from "node:child_process";

/**
 * Never rejects: opencode would take that for a reason to stop the call.
 * @param {"prompt" | "tool" | "done" | "stop"} kind
 * @param {object} event in the form that other agents give their hooks
 * @returns {Promise<void>}
 */
function mark(kind, event = {}) {
  return new Promise((resolve) => {
    const { stdin } = execFile("/.realm/bin/realmctl", ["mark", kind, "--hook"], () => resolve());
    stdin?.on("error", () => {}).end(JSON.stringify(event));
  });
}

export const RealmMarks = async () => ({
  /** @type {(input: unknown, output: {parts: {text?: string, synthetic?: boolean}[]}) => Promise<void>} */
  "chat.message": (_, { parts }) => mark("prompt", { prompt: parts.find((part) => part.text && !part.synthetic)?.text }),
  /** @type {(input: {tool: string}, output: {args: unknown}) => Promise<void>} */
  "tool.execute.before": ({ tool }, { args }) => mark("tool", { tool_name: tool, tool_input: args }),
  "tool.execute.after": () => mark("done"),
  /** @type {(input: {event: {type: string}}) => Promise<void>} */
  event: async ({ event }) => {
    if (event.type === "session.idle") await mark("stop");
  },
});
