export const meta = {
  name: "hello",
  description: "Greets someone by name.",
  input: {
    type: "object",
    properties: { name: { type: "string", description: "Whom to greet" } },
    required: ["name"],
  },
  output: {
    type: "object",
    properties: { greeting: { type: "string" } },
    required: ["greeting"],
  },
};

log(`greeting ${args.name}`);
await sleep(10); // Durable, like call(): after a crash the run goes on from here.
return { greeting: `Hello, ${args.name}!` };
