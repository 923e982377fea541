import type { ButtonProps } from "@mantine/core";
import type { Schemas } from "anser";
import { useNavigate } from "react-router";

import { ConfirmButton, isMissing, useClient, useTenant } from "@/kit";

export function DeleteVersion({ model, version, size }: Schemas["VersionName"] & Pick<ButtonProps, "size">) {
  const { api } = useClient();
  const { to } = useTenant();
  const navigate = useNavigate();

  async function deleteVersion() {
    await api.DELETE("/api/v1/models/{name}/versions/{version}", { params: { path: { name: model, version } } });
    // A model goes with its last version.
    const gone = await api
      .GET("/api/v1/models/{name}", { params: { path: { name: model } } })
      .then(() => false, isMissing);
    await navigate(gone ? to("models") : to("models", model), { replace: true });
  }

  return (
    <ConfirmButton
      size={size}
      label="Delete"
      title={`Delete version ${version} of ${model}?`}
      confirm="Delete version"
      onConfirm={deleteVersion}
    >
      Its files are deleted for good, and no endpoint can roll back to it.
    </ConfirmButton>
  );
}
