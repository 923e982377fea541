import "./models.css";

import { Box, Button, Group, Text } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { CloudUpload } from "lucide-react";
import { useState } from "react";

import { ErrorNotice, useGet } from "@/kit";

import { type Choice, dropped, picked } from "./chosenFiles";
import { Picker } from "./Picker";
import { UploadDialog } from "./UploadDialog";

const carriesFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");

/** Takes files for a new version of `model`, or of any model. The whole window takes a drop. */
export function Upload({ model }: { model?: string }) {
  const [choice, setChoice] = useState<Choice>();
  const [dragging, setDragging] = useState(false);
  const [error, setError] = useState<unknown>();
  const params = { path: { name: model ?? "" }, query: { limit: 1 } };
  const versions = useGet("/api/v1/models/{name}/versions", { params, enabled: model !== undefined });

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
          <Text c="dimmed">
            ONNX, XGBoost, PyTorch, TensorFlow, PaddlePaddle, Caffe, joblib, GGUF, or a folder with a handler.py.
          </Text>
        </Box>
        <Group gap="xs">
          <Button variant="default" onClick={() => setChoice({ name: "", files: [] })}>
            Add a server
          </Button>
          <Picker label="Choose a folder" folder onChoose={pick} />
          <Picker label="Choose files" multiple onChoose={pick} />
        </Group>
      </Group>
      <ErrorNotice error={error} />
      {choice && !versions.isLoading && (
        <UploadDialog
          model={model}
          lastProgram={versions.data?.items[0]?.program}
          choice={choice}
          onClose={() => setChoice(undefined)}
        />
      )}
    </>
  );
}
