// Where the data of a recipe or a batch is, between the form's values and the job's setup.

import type { Schemas } from "anser";

import { placeOf } from "./upload";

export const initialData = {
  source: "upload" as "upload" | "volume" | "s3",
  files: [] as File[],
  dataVolume: "",
  dataPath: "",
  address: "",
  accessKey: "",
  secretKey: "",
  region: "",
  store: "",
};
export type DataValues = typeof initialData;

const given = (values: Record<string, string>) =>
  Object.fromEntries(Object.entries(values).flatMap(([name, value]) => (value.trim() ? [[name, value.trim()]] : [])));

/** The data's place as the job sees it, and the setup with what it takes to read it. */
export function locate(values: DataValues, setup: Schemas["Setup"]): { data: string; setup: Schemas["Setup"] } {
  switch (values.source) {
    case "upload":
      return { data: placeOf(values.files), setup };
    case "volume": {
      const { dataVolume: volume, dataPath } = values;
      const mounts = setup.volumes ?? [];
      const mounted = mounts.find((it) => it.volume === volume);
      const data = `${mounted?.path ?? `/volumes/${volume}`}/${dataPath.trim()}`.replace(/\/+/g, "/");
      return { data, setup: mounted ? setup : { ...setup, volumes: [...mounts, { volume, read_only: true }] } };
    }
    case "s3": {
      const keys = given({ AWS_ACCESS_KEY_ID: values.accessKey, AWS_SECRET_ACCESS_KEY: values.secretKey });
      const place = given({ AWS_REGION: values.region, AWS_ENDPOINT_URL: values.store });
      const [secrets, variables] = [
        { ...setup.secrets, ...keys },
        { ...setup.variables, ...place },
      ];
      return { data: values.address.trim(), setup: { ...setup, secrets, variables } };
    }
  }
}

/** A folder may hold libsvm files, which have no columns to name. */
export const isTable = (values: DataValues) => /\.(csv|tsv|parquet)(\.gz|\.zst)?$/i.test(locate(values, {}).data);
