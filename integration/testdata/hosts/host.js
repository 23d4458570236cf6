// An MCP host made of the official TypeScript clients, with a test as its user.
//
//	node host.js KIND URL TOOL ARGS
//
// It calls one tool. Each form and then the result are printed as a line of JSON, and the
// reply to a form is read as one.
import { createInterface } from "node:readline";

const [kind, url, name, argsText] = process.argv.slice(2);
const args = JSON.parse(argsText);
const clientInfo = { name: "test", version: "1" };
const capabilities = { elicitation: {} };
const stateless = "2026-07-28";
const replies = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

async function show({ params }) {
  console.log(JSON.stringify(params));
  return JSON.parse((await replies.next()).value);
}

// A client checks a result against the output schema only if it has listed the tools.
async function callListed(client) {
  await client.listTools();
  return client.callTool({ name, arguments: args });
}

async function inSession() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const { ElicitRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client(clientInfo, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, show);
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  return callListed(client);
}

async function connectStateless() {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const client = new Client(clientInfo, { capabilities, versionNegotiation: { mode: { pin: stateless } } });
  client.setRequestHandler("elicitation/create", show);
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  return client;
}

// The tasks package leaves it to the host to send its requests.
async function post({ method, params }) {
  const response = await fetch(url, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      Accept: "application/json, text/event-stream",
      "Mcp-Protocol-Version": stateless,
      "Mcp-Method": method,
      "Mcp-Name": params.taskId ?? params.name,
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
  });
  const { result, error } = await response.json();
  return error ? { kind: "error", error } : { kind: "result", result };
}

async function asTask() {
  const { createTaskSessionFromClient, resultFromTaskOutcome } = await import("@modelcontextprotocol/ext-tasks/client");
  const session = createTaskSessionFromClient(await connectStateless(), {
    endpointId: url,
    rawDispatch: post,
    v2RequestFraming: { protocolVersion: stateless, clientInfo, clientCapabilities: capabilities },
    onInputRequest: show,
  });
  const execution = await session.callTool(name, args);
  if (execution.kind !== "task") throw new Error("the call did not become a task");
  return resultFromTaskOutcome((await execution.settle()).outcome);
}

const kinds = { session: inSession, stateless: async () => callListed(await connectStateless()), task: asTask };
console.log(JSON.stringify(await kinds[kind]()));
process.exit();
