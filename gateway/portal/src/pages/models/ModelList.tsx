import { Empty, formatBytes, formatNumber, PagedTable, PageHeader, TextLink, Time, useCan, useTenant } from "@/kit";

import { Upload } from "./Upload";

export function ModelList() {
  const { to } = useTenant();
  const canDeploy = useCan()("deploy");
  return (
    <>
      <PageHeader title="Models" description="Each upload is a numbered version that never changes." />
      {canDeploy && <Upload />}
      <PagedTable
        label="Models"
        path="/api/v1/models"
        rowKey={(model) => model.name}
        columns={[
          { header: "Name", cell: ({ name }) => <TextLink to={to("models", name)}>{name}</TextLink> },
          { header: "Latest version", cell: (model) => model.latest_version, align: "right" },
          { header: "Versions", cell: (model) => formatNumber(model.version_count), align: "right" },
          { header: "Size", cell: (model) => formatBytes(model.size_bytes), align: "right" },
          { header: "Created", cell: (model) => <Time value={model.created_at} />, secondary: true },
        ]}
        empty={<Empty title="No models yet">Once a model is uploaded, an endpoint can serve it.</Empty>}
      />
    </>
  );
}
