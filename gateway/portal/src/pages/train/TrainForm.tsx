import type { Schemas } from "anser";
import { useNavigate } from "react-router";

import {
  CheckboxField,
  NameField,
  optional,
  Section,
  SelectField,
  TextField,
  useClient,
  useForm,
  useOnce,
  useTenant,
} from "@/kit";

import { initialJob, jobOf, JobPrice, Limits, Placement } from "../jobs/JobFields";
import type { Catalog } from "../workloads/form/catalog";
import { LaunchForm } from "../workloads/form/LaunchPage";
import { SetupSections } from "../workloads/form/SetupSections";
import { initialData, isTable, locate } from "./data";
import { DataFields } from "./DataFields";
import { initialOptions, OptionFields, optionsOf } from "./OptionFields";
import { useUpload } from "./upload";
import { Uploading } from "./Uploading";

export function TrainForm({ catalog, recipes }: { catalog: Catalog; recipes: Schemas["Recipe"][] }) {
  const { api } = useClient();
  const { name: tenant, to } = useTenant();
  const once = useOnce(`train ${tenant}`);
  const navigate = useNavigate();
  const { upload, progress, stop } = useUpload();
  const own = { ...initialJob, ...initialData, recipe: recipes[0]?.name ?? "", target: "", install: true };
  const form = useForm({
    initial: Object.assign(initialOptions(recipes), own),
    async submit(values): Promise<Schemas["Workload"]> {
      const job = jobOf(values);
      const { data, setup } = locate(values, job.setup);
      const body = {
        data,
        target: recipe?.needs_target ? optional(values.target.trim()) : undefined,
        options,
        install: values.install,
        job: { ...job, setup, archive: values.source === "upload" ? await upload(values.files) : undefined },
      };
      const path = { name: values.recipe };
      return (await once((header) => api.POST("/api/v1/recipes/{name}/jobs", { params: { path, header }, body }))).data;
    },
    onDone: ({ name }) => void navigate(to("jobs", name)),
  });
  const { values } = form;
  const recipe = recipes.find(({ name }) => name === values.recipe);
  const options = recipe && optionsOf(recipe, values);
  // The field of nodes may go out of sight, and must then not count.
  const setRecipe: typeof form.set = (name, value) => {
    form.set(name, value);
    form.set("nodes", "");
  };
  const price = (
    <>
      <JobPrice {...values} />
      {progress && <Uploading {...progress} onStop={stop} />}
    </>
  );
  const install = !values.environment && (
    <CheckboxField
      form={form}
      name="install"
      label="Install the recipe's libraries"
      description="They go into an environment, which is built once and billed as storage. Without it, the image must have them."
    />
  );
  return (
    <LaunchForm area="jobs" form={form} submit="Train" price={price}>
      <Section
        title="What to train"
        description="It runs as a job, whose page has the metrics and deploys the model."
        panel
      >
        <SelectField
          form={{ ...form, set: setRecipe }}
          name="recipe"
          label="Recipe"
          options={recipes.map(({ name }) => name)}
          description={recipe?.summary}
        />
        <DataFields
          form={form}
          catalog={catalog}
          description="A CSV, Parquet, libsvm or CoNLL file. For images, a folder that has a folder for each class."
        />
        {recipe?.needs_target && (
          <TextField
            form={form}
            name="target"
            label="Target column"
            required={isTable(values) && options?.format !== "libsvm"}
            description="The one to predict. A libsvm file needs none."
          />
        )}
        <NameField form={form} name="name" label="Job's name" required={false} placeholder="Made up if empty" />
      </Section>
      {recipe && <OptionFields form={form} recipe={recipe} />}
      <SetupSections form={form} catalog={catalog} software={install}>
        <Placement form={form} distributed={recipe?.distributed ?? false} />
      </SetupSections>
      <Limits form={form} />
    </LaunchForm>
  );
}
