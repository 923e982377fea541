import type { ReactNode } from "react";

import { CodeBlock, Details, Section, TextLink, useCan, useGet, useServerInfo, useTenant } from "@/kit";

import { SignatureTable } from "../models/SignatureTable";
import type { Endpoint } from "./endpoint";
import { chatSnippets, proxySnippets } from "./serverSnippets";
import { snippets } from "./snippets";

const mono = (text: string) => <code className="mono">{text}</code>;

function Calls({ code, children }: { code: Record<string, string>; children?: ReactNode }) {
  const { to } = useTenant();
  const key = useCan()("keys") ? <TextLink to={to("keys")}>an API key</TextLink> : "an API key";
  const description = (
    <>
      Each runs as it is, once {mono("ANSER_API_KEY")} holds {key} with the scope {mono("infer")}. {children}
    </>
  );
  return (
    <Section title="Call it from your code" description={description}>
      <CodeBlock code={code} wrap />
    </Section>
  );
}

function ServerCode({ endpoint: { name, model, version } }: { endpoint: Endpoint }) {
  const { url } = useServerInfo();
  const served = useGet("/api/v1/models/{name}/versions/{version}", { params: { path: { name: model, version } } });
  return (
    <>
      <Calls code={proxySnippets(url, name, served.data?.program?.health_path ?? "/")}>
        These ask for the health path. Put any other of your server's in its place.
      </Calls>
      <Section title="What your server gets" panel>
        <Details
          items={{
            Path: (
              <>
                {mono(`/servers/${name}/PATH`)} arrives as {mono("/PATH")}, with its method, query and body.
              </>
            ),
            Version: <>The header {mono("Anser-Version")} picks one during a rollout.</>,
            Credentials: "Your key and any cookies are taken out. A browser's sign-in cannot call it.",
            Replies: "They are streamed, and each with a status under 400 is billed. WebSockets do not pass.",
          }}
        />
      </Section>
    </>
  );
}

export function Code({ endpoint }: { endpoint: Endpoint }) {
  const { url } = useServerInfo();
  const { engine, name, signature } = endpoint;
  if (engine === "server") return <ServerCode endpoint={endpoint} />;
  if (engine === "openai") {
    return <Calls code={chatSnippets(url, name)}>OpenAI's clients take this endpoint's name as the model.</Calls>;
  }
  return (
    <>
      <Calls code={snippets(url, endpoint)}>
        {signature.open_inputs && "The model declares no inputs, so put its own in place of the made-up one."}
      </Calls>
      <Section title="Signature">
        <SignatureTable signature={signature} />
      </Section>
    </>
  );
}
