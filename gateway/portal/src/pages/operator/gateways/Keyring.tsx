import { Checkbox, Text } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";

import { ConfirmDialog, DialogButton, formatTime, Notice, Section, useClient } from "@/kit";

type Rotation = Schemas["KeyringRotation"];

function RotateKeys({ onRotated, onClose }: { onRotated: (rotation: Rotation) => void; onClose: () => void }) {
  const { api } = useClient();
  const [endsTokens, setEndsTokens] = useState(false);
  async function rotate(): Promise<void> {
    const body = endsTokens ? { grace_seconds: 0 } : {};
    onRotated((await api.POST("/api/v1/operator/keyring/rotate", { body })).data);
  }
  return (
    <ConfirmDialog title="Rotate the keys?" confirm="Rotate" danger={endsTokens} onConfirm={rotate} onClose={onClose}>
      New keys sign tokens from now on, and the stored secrets are encrypted again. Serving goes on, and API keys and
      sign-ins keep working.
      <Checkbox
        mt="md"
        label="End older tokens now"
        description="For after a leak. Otherwise each lives out its time, which is at most an hour."
        checked={endsTokens}
        onChange={(event) => setEndsTokens(event.target.checked)}
      />
    </ConfirmDialog>
  );
}

export function Keyring() {
  const [rotation, setRotation] = useState<Rotation>();
  return (
    <Section
      title="Keyring"
      description="The keys with which all gateways sign tokens and encrypt secrets."
      actions={
        <DialogButton dialog={(close) => <RotateKeys onRotated={setRotation} onClose={close} />}>
          Rotate keys
        </DialogButton>
      }
      panel
    >
      {rotation && (
        <Notice tone="good">
          Rotation {rotation.generation} is done. No older token works after {formatTime(rotation.old_tokens_end_at)}.
        </Notice>
      )}
      <Text c="dimmed">The master key and the operator's key are replaced from the command line.</Text>
    </Section>
  );
}
