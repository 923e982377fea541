import { useNavigate } from "react-router";

import {
  Empty,
  LabelsField,
  NameField,
  optional,
  type Pairs,
  parseBytes,
  Price,
  Section,
  SelectField,
  TextAreaField,
  useClient,
  useForm,
  useOnce,
  useTenant,
} from "@/kit";

import type { Catalog } from "../workloads/form/catalog";
import { Columns, DiskField } from "../workloads/form/fields";
import { LaunchForm, LaunchPage } from "../workloads/form/LaunchPage";
import { type Mounts, MountsField } from "../workloads/form/MountsField";
import { initialResources, pricedResources, ResourceFields, resourcesOf } from "../workloads/form/ResourceFields";

const MAX_USER_DATA_BYTES = 64 * 1024;

const forVms = ({ isolation }: { isolation: string }) => isolation === "vm";

/** A private key that is pasted by mistake must not leave the browser. */
function checkKeys(text: string) {
  if (/PRIVATE KEY|PuTTY-User-Key/.test(text)) return "That is a private key. Paste the file that ends in .pub.";
  const isKeyOrComment = (line: string) => /^\s*(#|$|(ssh|ecdsa|sk)-\S+\s+AAAA)/.test(line);
  return text.split("\n").every(isKeyOrComment) ? undefined : "Each key is one line, such as ssh-ed25519 AAAA…";
}

const checkUserData = (text: string) =>
  new Blob([text]).size > MAX_USER_DATA_BYTES ? "It can have up to 64 KiB." : undefined;

function VmForm({ catalog: { images, offers, volumes } }: { catalog: Catalog }) {
  const { api } = useClient();
  const { name: tenant, to } = useTenant();
  const once = useOnce(`vms ${tenant}`);
  const navigate = useNavigate();
  const form = useForm({
    initial: {
      ...initialResources,
      name: "",
      image: images[0]?.name ?? "",
      disk: "10 GiB",
      keys: "",
      userData: "",
      volumes: [] as Mounts,
      labels: [] as Pairs,
    },
    async submit(values) {
      const body = {
        ...resourcesOf(values),
        name: optional(values.name),
        image: values.image,
        disk_bytes: parseBytes(values.disk),
        ssh_keys: optional(values.keys.trim(), (keys) => [keys]),
        user_data: optional(values.userData),
        volumes: values.volumes,
        labels: Object.fromEntries(values.labels),
      };
      return (await once((header) => api.POST("/api/v1/vms", { params: { header }, body }))).data;
    },
    onDone: ({ name }) => void navigate(to("vms", name)),
  });
  const image = images.find(({ name }) => name === form.values.image);
  const price = <Price {...pricedResources(form.values)} diskBytes={parseBytes(form.values.disk)} />;
  return (
    <LaunchForm area="vms" form={form} submit="Create VM" price={price}>
      <Section title="Machine" panel>
        <NameField form={form} name="name" label="Name" required={false} placeholder="Made up if empty" autoFocus />
        <Columns>
          <SelectField form={form} name="image" label="Image" required options={images.map(({ name }) => name)} />
          <DiskField
            form={form}
            name="disk"
            path="disk_bytes"
            label="Disk"
            least={image?.disk_bytes}
            description="Billed also while the VM is stopped."
          />
        </Columns>
      </Section>
      <Section title="Resources" panel>
        <ResourceFields form={form} offers={offers.filter(forVms)} whole={{ cpu: true, gpu: true }} />
      </Section>
      <Section title="Access and data" panel>
        <TextAreaField
          form={form}
          name="keys"
          path="ssh_keys"
          label="SSH public keys"
          mono
          rows={3}
          placeholder="ssh-ed25519 AAAA…"
          description={`One to a line. They let in the user ${image?.user ?? "of the image"}.`}
          check={checkKeys}
        />
        <TextAreaField
          form={form}
          name="userData"
          path="user_data"
          label="User data"
          mono
          placeholder="#cloud-config"
          description="For cloud-init. It is stored encrypted, and never shown again."
          check={checkUserData}
        />
        <MountsField form={form} name="volumes" label="Volumes" volumes={volumes.filter(forVms)} />
        <LabelsField form={form} name="labels" />
      </Section>
    </LaunchForm>
  );
}

export function CreateVm() {
  return (
    <LaunchPage area="vms" label="Virtual machines" title="Create a virtual machine">
      {(catalog) =>
        catalog.images.length ? (
          <VmForm catalog={catalog} />
        ) : (
          <Empty title="This server offers no virtual machines">
            Its operator has yet to add an image to boot from.
          </Empty>
        )
      }
    </LaunchPage>
  );
}
