import type { Schemas } from "anser";

import {
  CheckboxesField,
  CheckboxField,
  FormDialog,
  NameField,
  optional,
  ROLE_OPTIONS,
  ROLES,
  SelectField,
  TextField,
  useClient,
  useForm,
} from "@/kit";

const SCOPES = {
  infer: "Call endpoints and search indexes",
  read: "See models, endpoints, indexes and their vectors, workloads and their logs",
  deploy: "Upload, deploy and delete models; create, fill and delete indexes",
  run: "Run and enter workloads; manage volumes and secrets",
  billing: "See and pay the bill",
  keys: "List, create and revoke keys",
  members: "Invite and remove members",
  audit: "Read the audit log",
};

const LIFETIMES = [7, 30, 90, 365].map((days) => ({ value: String(days), label: `In ${days} days` }));
const inDays = (days: string) => new Date(Date.now() + Number(days) * 86_400_000).toISOString();

export function CreateKey({
  onClose,
  onCreated,
}: {
  onClose: () => void;
  onCreated: (key: Schemas["CreatedKey"]) => void;
}) {
  const { api } = useClient();
  const form = useForm({
    initial: {
      name: "",
      role: "developer" as Schemas["Role"],
      narrow: false,
      scopes: [] as string[],
      endpoints: "",
      days: "",
    },
    async submit({ name, role, narrow, scopes, endpoints, days }) {
      const only = endpoints
        .split(/[\s,]+/)
        .filter(Boolean)
        .map((endpoint) => `infer:${endpoint}`);
      const chosen = ROLES[role].scopes
        .filter((scope) => scopes.includes(scope))
        .flatMap((scope) => (scope === "infer" && only.length ? only : [scope]));
      const key = { name, role, scopes: narrow ? chosen : undefined, expires_at: optional(days, inDays) };
      return (await api.POST("/api/v1/keys", { body: key })).data;
    },
    onDone(key) {
      onClose();
      onCreated(key);
    },
  });
  const { role, narrow, scopes } = form.values;
  const offered = ROLES[role].scopes;
  return (
    <FormDialog form={form} title="Create an API key" submit="Create key" onClose={onClose}>
      <NameField form={form} name="name" label="Name" placeholder="production" autoFocus />
      <SelectField
        form={form}
        name="role"
        label="Role"
        description={`Its scopes: ${offered.join(", ")}.`}
        options={ROLE_OPTIONS}
      />
      <CheckboxField form={form} name="narrow" label="Give it only some scopes" />
      {narrow && (
        <CheckboxesField
          form={form}
          name="scopes"
          label="Scopes"
          required
          check={(chosen) => (offered.some((scope) => chosen.includes(scope)) ? undefined : "Choose at least one.")}
          options={offered.map((value) => ({ value, label: value, description: SCOPES[value] }))}
        />
      )}
      {narrow && offered.includes("infer") && scopes.includes("infer") && (
        <TextField
          form={form}
          name="endpoints"
          label="Endpoints and indexes"
          placeholder="All"
          description="Names, separated by commas. Each covers both the endpoint and the index of that name."
        />
      )}
      <SelectField form={form} name="days" path="expires_at" label="Expires" placeholder="Never" options={LIFETIMES} />
    </FormDialog>
  );
}
