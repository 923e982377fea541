// Programs that call an endpoint which is a server, by the name of their tab.

const QUESTION = "Why do geese fly in a V?";

const quoted = (text: string) => JSON.stringify(text);

export function chatSnippets(url: string, name: string): Record<string, string> {
  const base = `${url}/openai/v1`;
  return {
    Python: `import os

from openai import OpenAI

client = OpenAI(base_url=${quoted(base)}, api_key=os.environ["ANSER_API_KEY"])
stream = client.chat.completions.create(
    model=${quoted(name)},
    messages=[{"role": "user", "content": "${QUESTION}"}],
    max_tokens=256,
    stream=True,
)
for chunk in stream:
    for choice in chunk.choices:
        print(choice.delta.content or "", end="", flush=True)`,
    TypeScript: `import OpenAI from "openai";

const client = new OpenAI({ baseURL: ${quoted(base)}, apiKey: process.env.ANSER_API_KEY });
const stream = await client.chat.completions.create({
  model: ${quoted(name)},
  messages: [{ role: "user", content: "${QUESTION}" }],
  max_tokens: 256,
  stream: true,
});
for await (const chunk of stream) process.stdout.write(chunk.choices[0]?.delta.content ?? "");`,
    curl: `curl ${base}/chat/completions \\
  -H "Authorization: Bearer $ANSER_API_KEY" \\
  -H "Content-Type: application/json" \\
  -d '{"model": ${quoted(name)}, "max_tokens": 256,
    "messages": [{"role": "user", "content": "${QUESTION}"}]}'`,
  };
}

/** `path` is one that the server has. It is a tenant's own text, so it is always quoted. */
export function proxySnippets(url: string, name: string, path: string): Record<string, string> {
  const address = `${url}/servers/${name}${path}`;
  return {
    curl: `curl --no-buffer '${address.replaceAll("'", "%27")}' \\
  -H "Authorization: Bearer $ANSER_API_KEY"`,
    Python: `import os
from urllib.request import Request, urlopen

headers = {"Authorization": f"Bearer {os.environ['ANSER_API_KEY']}"}
with urlopen(Request(${quoted(address)}, headers=headers)) as reply:
    print(reply.status, reply.read().decode())`,
    TypeScript: `const reply = await fetch(${quoted(address)}, {
  headers: { Authorization: \`Bearer \${process.env.ANSER_API_KEY}\` },
});
console.log(reply.status, await reply.text());`,
  };
}
