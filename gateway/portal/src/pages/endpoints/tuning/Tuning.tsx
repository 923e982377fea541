import { Button } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";

import { ConfirmButton, Empty, isMissing, Notice, QueryState, Section, useCan, useClient, useLoad } from "@/kit";

import { type Endpoint, formatVersion } from "../endpoint";
import { Results } from "./Results";
import { TuningForm } from "./TuningForm";

export function Tuning({ endpoint }: { endpoint: Endpoint }) {
  const { api } = useClient();
  const canDeploy = useCan()("deploy");
  const { name, tuned_at } = endpoint;
  const params = { path: { name } };
  const [trial, setTrial] = useState<Schemas["Tuning"]>();
  // A rollout can bring another tuning, or none.
  const inUse = useLoad(["tuning", name, tuned_at], async (_, signal) => {
    try {
      return (await api.GET("/api/v1/endpoints/{name}/tuning", { params, signal })).data;
    } catch (error) {
      if (isMissing(error)) return null;
      throw error;
    }
  });

  const reset = canDeploy && (
    <ConfirmButton
      size="sm"
      title={`Run ${name} untuned?`}
      confirm="Reset"
      onConfirm={() => api.DELETE("/api/v1/endpoints/{name}/tuning", { params })}
    >
      The tuning and its measurements are deleted, and the model loads again.
    </ConfirmButton>
  );

  return (
    <>
      {trial && (
        <Section
          title="Dry run"
          actions={
            <Button variant="default" onClick={() => setTrial(undefined)}>
              Dismiss
            </Button>
          }
        >
          <Notice>The endpoint has not changed.</Notice>
          <Results tuning={trial} />
        </Section>
      )}
      <QueryState query={inUse}>
        {(tuning) =>
          tuning ? (
            <Section title="In use" actions={reset}>
              <Results tuning={tuning} />
            </Section>
          ) : (
            !trial && (
              <Empty title={`${formatVersion(endpoint)} is not tuned for this hardware`}>
                A tuning measures the ways to run it, and switches to the fastest that gives the same answers.
              </Empty>
            )
          )
        }
      </QueryState>
      {canDeploy && <TuningForm key={JSON.stringify(endpoint.signature)} endpoint={endpoint} onTrial={setTrial} />}
    </>
  );
}
