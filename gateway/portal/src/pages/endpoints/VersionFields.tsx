import { SimpleGrid } from "@mantine/core";

import {
  ErrorNotice,
  formatTime,
  type FormState,
  Notice,
  SelectField,
  TextLink,
  useAll,
  useGet,
  useTenant,
} from "@/kit";

/** An empty version is the latest. */
interface Chosen {
  model: string;
  version: string;
}

/** Only the newest page. An older version is deployed from its own. */
const useNewestVersions = (name: string) =>
  useGet("/api/v1/models/{name}/versions", { params: { path: { name } }, enabled: name !== "" });

export function useChosenVersion({ model, version }: Chosen) {
  const latest = useNewestVersions(model).data?.items[0];
  const params = { path: { name: model, version: Number(version) } };
  const numbered = useGet("/api/v1/models/{name}/versions/{version}", { params, enabled: version !== "" });
  return version ? numbered.data : latest;
}

export function VersionFields({ form }: { form: FormState<Chosen> }) {
  const { to } = useTenant();
  const { model, version } = form.values;
  const models = useAll("/api/v1/models");
  const versions = useNewestVersions(model);
  const names = new Set([...(models.data ?? []).map(({ name }) => name), model].filter(Boolean));
  const newest = versions.data?.items ?? [];
  const numbers = newest.map((it) => ({
    value: String(it.version),
    label: `${it.version}, of ${formatTime(it.created_at)}`,
  }));
  const isListed = version === "" || numbers.some(({ value }) => value === version);

  // Another model has other versions.
  const setModel: typeof form.set = (name, value) => {
    form.set(name, value);
    form.set("version", "");
  };

  return (
    <>
      <ErrorNotice error={models.error ?? versions.error} />
      {models.data?.length === 0 && (
        <Notice>
          There is no model yet. <TextLink to={to("models")}>Upload one</TextLink> first.
        </Notice>
      )}
      <SimpleGrid cols={{ base: 1, xs: 2 }}>
        <SelectField
          form={{ ...form, set: setModel }}
          name="model"
          label="Model"
          placeholder={model ? undefined : "Choose one"}
          required
          options={[...names]}
        />
        <SelectField
          form={form}
          name="version"
          label="Version"
          placeholder={newest[0] ? `The latest, ${newest[0].version}` : "The latest"}
          options={isListed ? numbers : [...numbers, version]}
        />
      </SimpleGrid>
    </>
  );
}
