import { AnserError } from "anser";

import {
  DialogButton,
  FieldError,
  FormDialog,
  NameField,
  optional,
  TextField,
  useCan,
  useClient,
  useForm,
} from "@/kit";

import { DestinationFields, initialDestination, useDestination } from "../endpoints/Destination";
import type { Endpoint } from "../endpoints/endpoint";
import { named } from "../workloads/workload";

interface Props {
  job: string;
  /** A suggestion for the endpoint and its model. */
  name: string;
}

function OutputDialog({ onClose, ...props }: Props & { onClose: () => void }) {
  const { api } = useClient();

  async function keep(job: string, model: string, path: string) {
    try {
      const body = { model, path: optional(path.trim()) };
      return (await api.POST("/api/v1/jobs/{name}/model", { ...named(job), body })).data.version;
    } catch (error) {
      const isOfPath = error instanceof AnserError && error.code === "invalid_request";
      throw isOfPath ? new FieldError("path", error.message) : error;
    }
  }

  const form = useForm({
    // A running sweep may find a better trial meanwhile, but what is deployed is what the dialog opened on.
    initial: { ...initialDestination, ...props, path: "" },
    async submit(values): Promise<Endpoint> {
      const { job, name, path } = values;
      await destination.check();
      const version = await keep(job, name, path);
      try {
        return await destination.serve(values, name, version);
      } catch (error) {
        if (error instanceof AnserError && error.status < 500) {
          // It would only count against the quota. The deploy's error is the one to report.
          const params = { path: { name, version } };
          await api.DELETE("/api/v1/models/{name}/versions/{version}", { params }).catch(() => undefined);
        }
        throw error;
      }
    },
    onDone: (endpoint): void => destination.visit(endpoint),
  });
  const destination = useDestination(form.values.name);
  return (
    <FormDialog
      form={form}
      title={`Deploy the model of ${form.values.job}`}
      submit="Deploy"
      size="lg"
      onClose={onClose}
    >
      <NameField
        form={form}
        name="name"
        label="Endpoint"
        description="The files become the next version of the model of this name."
        autoFocus
      />
      <TextField
        form={form}
        name="path"
        label="File or folder"
        placeholder="All of the output"
        description="Within the job's output, such as best.onnx."
      />
      <DestinationFields form={form} existing={destination.existing} />
    </FormDialog>
  );
}

/** A button that serves what a job has written. */
export function DeployOutput(props: Props) {
  const can = useCan();
  if (!can("run") || !can("deploy")) return null;
  return (
    <DialogButton variant="filled" dialog={(close) => <OutputDialog {...props} onClose={close} />}>
      Deploy
    </DialogButton>
  );
}
