import { useState } from "react";

import { FormDialog, LabelsField, useClient, useForm } from "@/kit";

import { ScalingFields } from "../endpoints/ScalingFields";
import { differing, labelChanges, scalingOf, scalingOptions } from "../endpoints/settings";
import { partOf } from "../workloads/form/fields";
import type { Index } from "./words";

export function SettingsDialog({ index, onClose }: { index: Index; onClose: () => void }) {
  const { api } = useClient();
  const { name } = index;
  const [initial] = useState(() => ({ ...scalingOf(index), labels: Object.entries(index.labels) }));
  const form = useForm({
    initial,
    submit(values) {
      const scaling = differing(scalingOptions(initial), scalingOptions(values));
      const body = { ...scaling, labels: labelChanges(initial.labels, values.labels) };
      return api.PATCH("/api/v1/indexes/{name}", { params: { path: { name } }, body });
    },
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title={`Settings of ${name}`} submit="Save" size="lg" onClose={onClose}>
      <ScalingFields form={partOf(form)} hasMaximum />
      <LabelsField form={form} name="labels" />
    </FormDialog>
  );
}
