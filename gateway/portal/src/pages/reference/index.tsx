import "./reference.css";

import { Stack, Text, TextInput } from "@mantine/core";
import { Search } from "lucide-react";
import { useState } from "react";
import { Route, Routes } from "react-router";

import { DownloadButton, Empty, NotFound, PageHeader, QueryState, useClient, useLoad, useServerInfo } from "@/kit";

import { Contents } from "./Contents";
import { type Document, type Operation, operationsOf, search } from "./document";
import { OperationList } from "./OperationList";
import { OperationPage } from "./OperationPage";
import { Prose } from "./parts";

const PATH = "/api/v1/openapi.json";

export default function Reference() {
  const query = useLoad(
    [PATH],
    async ({ api }, signal) => (await api.GET(PATH, { signal })).data as unknown as Document,
  );
  return <QueryState query={query}>{(document) => <Pages document={document} />}</QueryState>;
}

function Pages({ document }: { document: Document }) {
  const [words, setWords] = useState("");
  const operations = operationsOf(document);
  const endSearch = () => setWords("");
  return (
    <div className="reference">
      <div className="reference-side">
        <TextInput
          type="search"
          aria-label="Search the operations"
          placeholder="Search"
          leftSection={<Search size={14} />}
          value={words}
          onChange={(event) => {
            setWords(event.target.value);
            window.scrollTo(0, 0);
          }}
        />
        <Contents operations={operations} onChoose={endSearch} />
      </div>
      <Stack gap="lg">
        {words.trim() ? (
          <Found operations={search(operations, words)} onChoose={endSearch} />
        ) : (
          <Routes>
            <Route index element={<Start document={document} operations={operations} />} />
            <Route path=":id" element={<OperationPage document={document} operations={operations} />} />
            <Route path="*" element={<NotFound />} />
          </Routes>
        )}
      </Stack>
    </div>
  );
}

function Start({ document: { info }, operations }: { document: Document; operations: Operation[] }) {
  const { api } = useClient();
  const { url } = useServerInfo();
  return (
    <>
      <PageHeader
        title="API reference"
        description={`Version ${info.version}, at ${url}`}
        actions={
          <DownloadButton fileName="openapi.json" load={() => api.GET(PATH, { parseAs: "blob" })}>
            OpenAPI document
          </DownloadButton>
        }
      />
      <Text>
        <Prose text={info.description} />
      </Text>
      <OperationList operations={operations} />
    </>
  );
}

function Found({ operations, onChoose }: { operations: Operation[]; onChoose: () => void }) {
  return (
    <>
      <PageHeader
        title="Search the API"
        description={<span role="status">Operations found: {operations.length}</span>}
      />
      {operations.length === 0 && <Empty title="Nothing matches">Try a word of a path, such as invoices.</Empty>}
      <OperationList operations={operations} onChoose={onChoose} />
    </>
  );
}
