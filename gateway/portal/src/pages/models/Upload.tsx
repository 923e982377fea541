import "./models.css";

import { Box, Group, Text } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { CloudUpload } from "lucide-react";
import { useState } from "react";

import { ErrorNotice } from "@/kit";

import { type Choice, dropped, picked } from "./chosenFiles";
import { Picker } from "./Picker";
import { UploadDialog } from "./UploadDialog";

const carriesFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");

/** Takes files for a new version of `model`, or of any model. The whole window takes a drop. */
export function Upload({ model }: { model?: string }) {
  const [choice, setChoice] = useState<Choice>();
  const [dragging, setDragging] = useState(false);
  const [error, setError] = useState<unknown>();

  function choose(chosen: Choice) {
    if (chosen.files.length === 0) return setError("That holds no files, or only hidden ones.");
    setError(undefined);
    setChoice(chosen);
  }
  const pick = (files: File[]) => choose(picked(files));

  useWindowEvent("dragover", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    setDragging(!choice);
  });
  useWindowEvent("dragleave", (event) => event.relatedTarget || setDragging(false));
  useWindowEvent("drop", (event) => {
    if (!event.dataTransfer || !carriesFiles(event)) return;
    // Even during an upload, or the browser would leave the page to show the file.
    event.preventDefault();
    setDragging(false);
    if (!choice) dropped(event.dataTransfer).then(choose, setError);
  });

  return (
    <>
      <Group className="drop-zone" data-dragging={dragging || undefined} role="group" aria-label="Upload">
        <CloudUpload size={28} color="var(--busy)" />
        <Box flex="1 1 220px">
          <Text fw={600}>Drop a file or a folder to upload {model ? "a new version" : "a model"}</Text>
          <Text c="dimmed">ONNX with any external weights, XGBoost, or an embedding model with its tokenizer.</Text>
        </Box>
        <Group gap="xs">
          <Picker label="Choose a folder" folder onChoose={pick} />
          <Picker label="Choose files" multiple onChoose={pick} />
        </Group>
      </Group>
      <ErrorNotice error={error} />
      {choice && <UploadDialog model={model} choice={choice} onClose={() => setChoice(undefined)} />}
    </>
  );
}
