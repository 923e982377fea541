import { CodeBlock, Section, TextLink, useCan, useServerInfo, useTenant } from "@/kit";

import { fileSnippets, searchSnippets, writeSnippets } from "./snippets";
import type { Index } from "./words";

const mono = (text: string) => <code className="mono">{text}</code>;

export function Code({ index }: { index: Index }) {
  const { url } = useServerInfo();
  const { to } = useTenant();
  const key = useCan()("keys") ? <TextLink to={to("keys")}>an API key</TextLink> : "an API key";
  return (
    <>
      <Section
        title="Search"
        description={
          <>
            Each runs as it is, once {mono("ANSER_API_KEY")} holds {key} with the scope {mono("infer")} or{" "}
            {mono(`infer:${index.name}`)}.
          </>
        }
      >
        <CodeBlock code={searchSnippets(url, index)} wrap />
      </Section>
      <Section
        title="Write"
        description={<>This needs the scope {mono("deploy")}. One call takes up to 10,000 vectors.</>}
      >
        <CodeBlock code={writeSnippets(url, index)} wrap />
      </Section>
      <Section
        title="Import and export"
        description={
          <>
            A file is Parquet or JSON Lines, with the columns {mono("id")}, {mono("vector")}, {mono("text")} and{" "}
            {mono("metadata")}, or NumPy's {mono(".npy")} with a row for each vector.
          </>
        }
      >
        <CodeBlock code={fileSnippets(url, index)} wrap />
      </Section>
    </>
  );
}
