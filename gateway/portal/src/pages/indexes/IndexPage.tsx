import { useNavigate, useParams } from "react-router";

import {
  ConfirmButton,
  DialogButton,
  PageHeader,
  PageTabs,
  QueryState,
  StatusBadge,
  useCan,
  useClient,
  useGet,
  useTenant,
} from "@/kit";

import { counted, POLL_MS } from "../endpoints/endpoint";
import { Code } from "./Code";
import { IndexDetails } from "./IndexDetails";
import { Search } from "./Search";
import { SettingsDialog } from "./SettingsDialog";
import { Status } from "./Status";
import { useSearch } from "./useSearch";
import { Vectors } from "./Vectors";
import { type Index, METRICS } from "./words";

function summary({ dimension, metric, embeddings_endpoint }: Index) {
  const texts = embeddings_endpoint ? ` Texts are embedded by ${embeddings_endpoint}.` : "";
  return `Vectors of ${counted(dimension, "value")}. ${METRICS[metric].label} compares them.${texts}`;
}

export function IndexPage() {
  const { name = "" } = useParams();
  const { to } = useTenant();
  const canDeploy = useCan()("deploy");
  const query = useGet("/api/v1/indexes/{name}", { params: { path: { name } }, poll: POLL_MS });
  const { data } = query;
  return (
    <>
      <PageHeader
        title={name}
        back={{ to: to("indexes"), label: "Indexes" }}
        badge={data && <StatusBadge status={data.state} />}
        description={data && summary(data)}
        actions={data && canDeploy && <Actions index={data} />}
      />
      <QueryState query={query}>
        {(index) => (
          <>
            <Status index={index} />
            <IndexTabs key={name} index={index} />
          </>
        )}
      </QueryState>
    </>
  );
}

function IndexTabs({ index }: { index: Index }) {
  const canSearch = useCan()(`infer:${index.name}`);
  const search = useSearch(index);
  const findSimilar = canSearch ? search.findSimilar : undefined;
  return (
    <PageTabs
      tabs={[
        canSearch && { id: "search", label: "Search", content: <Search index={index} search={search} /> },
        { id: "vectors", label: "Vectors", content: <Vectors index={index} findSimilar={findSimilar} /> },
        { id: "details", label: "Details", content: <IndexDetails index={index} /> },
        { id: "code", label: "Code", content: <Code index={index} /> },
      ]}
    />
  );
}

function Actions({ index }: { index: Index }) {
  const { api } = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();
  const { name, count } = index;
  const params = { path: { name } };

  async function deleteIndex() {
    await api.DELETE("/api/v1/indexes/{name}", { params });
    await navigate(to("indexes"));
  }

  return (
    <>
      <ConfirmButton
        size="sm"
        label="Delete"
        title={`Delete ${name}?`}
        confirm="Delete index"
        typeToConfirm={name}
        onConfirm={deleteIndex}
      >
        It is deleted with its {counted(count, "vector")}. This cannot be undone.
      </ConfirmButton>
      <ConfirmButton
        size="sm"
        title={`Rebuild ${name}?`}
        confirm="Rebuild"
        danger={false}
        onConfirm={() => api.POST("/api/v1/indexes/{name}/rebuild", { params })}
      >
        Fresh replicas are made from the stored vectors, without the nodes that deleted and replaced ones have left in
        the graph. The old replicas answer meanwhile.
      </ConfirmButton>
      <DialogButton dialog={(close) => <SettingsDialog index={index} onClose={close} />}>Settings</DialogButton>
    </>
  );
}
