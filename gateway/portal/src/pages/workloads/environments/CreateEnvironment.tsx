import type { Schemas } from "anser";

import {
  ErrorNotice,
  FormDialog,
  NameField,
  type Pairs,
  parseBytes,
  Price,
  TextAreaField,
  useClient,
  useForm,
} from "@/kit";

import { useCatalog } from "../form/catalog";
import { Columns, DiskField, type IsolationChoice, IsolationField, SecretsField } from "../form/fields";
import { ImageFields, imageOf, initialImage } from "../form/ImageFields";
import { initialResources, pricedResources } from "../form/ResourceFields";

interface Props {
  isolation?: IsolationChoice;
  onClose: () => void;
  onCreated: (environment: Schemas["Environment"]) => void;
}

export function CreateEnvironment({ isolation = "", onClose, onCreated }: Props) {
  const { api } = useClient();
  const catalog = useCatalog();
  const form = useForm({
    initial: { name: "", requirements: "", ...initialImage, size: "20 GiB", isolation, secrets: [] as Pairs },
    async submit(values) {
      const body = {
        name: values.name,
        requirements: values.requirements,
        ...imageOf(values),
        size_bytes: parseBytes(values.size),
        isolation: values.isolation || undefined,
        secrets: Object.fromEntries(values.secrets),
      };
      return (await api.POST("/api/v1/environments", { body })).data;
    },
    onDone: onCreated,
  });
  const { secrets = [], offers } = catalog.data ?? {};
  return (
    <FormDialog form={form} title="New environment" submit="Build environment" size="lg" onClose={onClose}>
      <ErrorNotice error={catalog.error} />
      <NameField form={form} name="name" label="Name" placeholder="notebook" autoFocus />
      <TextAreaField
        form={form}
        name="requirements"
        label="Requirements"
        required
        mono
        placeholder={"jupyterlab\nscikit-learn"}
        description="As in a requirements.txt. A job of yours installs them, and the hourly price is only for that time."
      />
      <ImageFields form={form} secrets={secrets} label="Base image" />
      <Columns>
        <DiskField form={form} name="size" path="size_bytes" label="Size" description="The room for the packages." />
        <IsolationField
          form={form}
          name="isolation"
          label="Isolation"
          offers={offers}
          description="Of the workloads that use it."
        />
      </Columns>
      <SecretsField
        form={form}
        name="secrets"
        label="Secrets"
        secrets={secrets}
        description="Variables for the build, such as PIP_INDEX_URL."
      />
      <Price {...pricedResources(initialResources)} diskBytes={parseBytes(form.values.size)} />
    </FormDialog>
  );
}
