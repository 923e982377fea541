import { CodeBlock, Section, TextLink, useCan, useServerInfo, useTenant } from "@/kit";

import { SignatureTable } from "../models/SignatureTable";
import type { Endpoint } from "./endpoint";
import { snippets } from "./snippets";

export function Code({ endpoint }: { endpoint: Endpoint }) {
  const { url } = useServerInfo();
  const { to } = useTenant();
  const key = useCan()("keys") ? <TextLink to={to("keys")}>an API key</TextLink> : "an API key";
  return (
    <>
      <Section
        title="Call it from your code"
        description={
          <>
            Each runs as it is, once <code className="mono">ANSER_API_KEY</code> holds {key} with the scope{" "}
            <code className="mono">infer</code>.
          </>
        }
      >
        <CodeBlock code={snippets(url, endpoint)} wrap />
      </Section>
      <Section title="Signature">
        <SignatureTable signature={endpoint.signature} />
      </Section>
    </>
  );
}
