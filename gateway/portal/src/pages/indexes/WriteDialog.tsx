import { CheckboxField, FormDialog, Notice, optional, TextAreaField, TextField, useClient, useForm } from "@/kit";

import { withoutPosition } from "./refusals";
import { formatObject, formatVector, readObject, readVector } from "./typed";
import { VectorField } from "./VectorField";
import type { Index, Vector } from "./words";

/** Adds a vector, or replaces the `stored` one. */
export function WriteDialog({ index, stored, onClose }: { index: Index; stored?: Vector; onClose: () => void }) {
  const { api } = useClient();
  const { name, dimension, embeddings_endpoint: endpoint } = index;
  const initial = {
    id: stored?.id ?? "",
    text: stored?.text ?? "",
    // A stored vector may not have come from its text.
    embed: Boolean(endpoint) && !stored,
    vector: stored?.vector ? formatVector(stored.vector) : "",
    metadata: formatObject(stored?.metadata, 2),
  };
  const form = useForm({
    initial,
    async submit({ id, text, embed, vector, metadata }) {
      const item = {
        id,
        text: optional(text),
        vector: embed ? undefined : readVector("vector", vector),
        metadata: readObject("metadata", metadata),
      };
      const request = { params: { path: { name } }, body: { vectors: [item] } };
      return api.POST("/api/v1/indexes/{name}/vectors", request).catch(withoutPosition);
    },
    onDone: onClose,
  });
  const { text, embed, vector } = form.values;
  const isLeftBehind = endpoint && stored && !embed && text !== initial.text && vector === initial.vector;
  return (
    <FormDialog form={form} title={stored ? "Edit a vector" : "Add a vector"} submit="Save" size="lg" onClose={onClose}>
      <TextField
        form={form}
        name="id"
        label="Id"
        description={!stored && "It replaces a vector that has this id."}
        required
        readOnly={Boolean(stored)}
        autoFocus={!stored}
      />
      <TextAreaField
        form={form}
        name="text"
        label="Text"
        description="It comes back with each hit."
        required={embed}
        rows={3}
      />
      {endpoint && (
        <CheckboxField
          form={form}
          name="embed"
          label="Make the vector from the text"
          description={`This is billed as a call of ${endpoint}.`}
        />
      )}
      {isLeftBehind && (
        <Notice tone="warning">The text has changed, but searches go by the vector, which has not.</Notice>
      )}
      {!embed && <VectorField form={form} name="vector" dimension={dimension} />}
      <TextAreaField
        form={form}
        name="metadata"
        label="Metadata"
        description='JSON to filter on, such as {"lang": "en", "year": 2024}.'
        mono
      />
    </FormDialog>
  );
}
