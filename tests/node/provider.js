// provider.js HOST: an OpenID Connect provider for one client, whose people sign in by name alone.
// It prints its issuer, reads {client, people} as a line of JSON, and prints "ready". The client's own address is
// known only once that has started, for which it needs the issuer.
import console from "node:console";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { argv, stdin } from "node:process";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { URLSearchParams } from "node:url";
import Provider from "oidc-provider";

// The library's own pages load a font from elsewhere.
const LOGIN_FORM = `<!doctype html><html lang="en"><title>Provider</title><form method="post">
  <label>Login <input name="login"></label> <button>Log in</button> <button name="refuse" value="yes">Refuse</button>
</form></html>`;

const server = createServer().listen(0, argv[2]);
await once(server, "listening");
const issuer = `http://${argv[2]}:${server.address().port}`;
console.log(issuer);
const [line] = await once(createInterface(stdin), "line");
const { client, people } = JSON.parse(line);

const provider = new Provider(issuer, {
  clients: [client],
  claims: { email: ["email", "email_verified"], profile: ["name"] },
  cookies: { keys: [randomUUID()] },
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
  renderError(context, error) {
    context.body = error;
  },
});

async function interact(request, response) {
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(LOGIN_FORM);
  const form = new URLSearchParams(await text(request));
  if (form.has("refuse")) return provider.interactionFinished(request, response, { error: "access_denied" });
  const accountId = form.get("login");
  const grant = new provider.Grant({ accountId, clientId: client.client_id });
  grant.addOIDCScope("openid email profile");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
server.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? interact : protocol)(request, response),
);
console.log("ready");
