import { Code, Stack, Text } from "@mantine/core";
import { useParams } from "react-router";

import { CodeBlock, Details, formatWord, NotFound, PageHeader, Section, useServerInfo } from "@/kit";

import { curlOf } from "./curl";
import { type Content, type Document, isPublic, type Operation, titleOf } from "./document";
import { FieldList, Fields } from "./Fields";
import { MethodAndPath, Prose } from "./parts";
import { type Named, resolve, typeOf } from "./schemas";

const PLACES = { path: "Path", query: "Query", header: "Headers" };

export function OperationPage({ document, operations }: { document: Document; operations: Operation[] }) {
  const { id } = useParams();
  const { url } = useServerInfo();
  const operation = operations.find(({ operationId }) => operationId === id);
  if (!operation) return <NotFound />;
  const { operationId, summary, description, parameters = [], requestBody, responses } = operation;
  const named = document.components.schemas;
  return (
    <Stack gap="lg" key={id}>
      <PageHeader
        title={titleOf(operationId)}
        back={{ to: "/reference", label: "API reference" }}
        description={<Prose text={[summary, description].join(" ")} />}
      />
      <Stack className="panel" gap="sm">
        <MethodAndPath operation={operation} />
        <Details items={{ ...accessTo(operation, document), "Operation id": <Code>{operationId}</Code> }} />
        {"101" in responses ? (
          <Text c="dimmed">This opens a WebSocket, so call it with a WebSocket client.</Text>
        ) : (
          <CodeBlock code={curlOf(operation, url, named)} wrap />
        )}
      </Stack>
      {Object.entries(PLACES).map(([place, title]) => {
        const fields = parameters.filter((it) => it.in === place).map((it) => ({ ...it, schema: it.schema ?? {} }));
        return (
          fields.length > 0 && (
            <Section key={place} title={title}>
              <FieldList fields={fields} named={named} />
            </Section>
          )
        );
      })}
      {requestBody && (
        <Section title="Body">
          <Bodies content={requestBody.content} named={named} />
        </Section>
      )}
      {Object.entries(responses).map(([status, { description, content = {} }]) => (
        <Section
          key={status}
          title={status === "default" ? "Errors" : `Reply ${status}`}
          description={status !== "default" && description && <Prose text={description} />}
        >
          <Bodies content={content} named={named} />
        </Section>
      ))}
    </Stack>
  );
}

function accessTo(operation: Operation, { components }: Document) {
  if (isPublic(operation)) return { Credential: "None" };
  const ways = (operation.security ?? []).flatMap((way) => Object.entries(way));
  const credentials = new Set(
    ways.map(([scheme]) => components.securitySchemes[scheme]?.description ?? formatWord(scheme)),
  );
  const scopes = ways.flatMap(([, scopes]) => scopes).map((scope) => `\`${scope}\``);
  return {
    Credential: [...credentials].join(". Or: "),
    Scope: scopes.length > 0 && <Prose text={scopes.join(" or ")} />,
  };
}

function Bodies({ content, named }: { content: Content; named: Named }) {
  if (Object.keys(content).length === 0) return <Text c="dimmed">It has no body.</Text>;
  return Object.entries(content).map(([type, { schema }]) => (
    <Stack key={type} gap={6}>
      <Text c="dimmed">
        <Code>{type}</Code> {schema && typeOf(schema, named)}
      </Text>
      {schema && resolve(schema, named).description && (
        <Text>
          <Prose text={resolve(schema, named).description} />
        </Text>
      )}
      {schema && <Fields schema={schema} named={named} />}
    </Stack>
  ));
}
