import type { Client } from "anser";

import type { Scope } from "@/kit";
import { isPositive } from "@/money";

export interface Step {
  title: string;
  why: string;
  /** Within the tenant's pages. */
  path: string;
  done: boolean;
}

const ALL_TIME = { from: "2000-01-01T00:00:00Z" };

/** The steps that these scopes can take, each ticked by what the server holds. */
export async function loadSteps({ api }: Client, can: (scope: Scope) => boolean, signal: AbortSignal): Promise<Step[]> {
  const [account, usage, endpoints, keys] = await Promise.all([
    can("billing") ? api.GET("/api/v1/account", { signal }) : undefined,
    can("billing") ? api.GET("/api/v1/usage", { params: { query: ALL_TIME }, signal }) : undefined,
    can("read") ? api.GET("/api/v1/endpoints", { signal }) : undefined,
    can("keys") ? api.GET("/api/v1/keys", { params: { query: { limit: 1 } }, signal }) : undefined,
  ]);
  const deployed = endpoints?.data.items ?? [];
  // An endpoint's own count starts again with the server, so the bill knows better.
  const billed = usage?.data.items.some(({ meter, quantity }) => meter === "requests" && isPositive(quantity));
  const called = billed || deployed.some(({ metrics }) => metrics.requests > 0);
  const steps = [
    account?.data.payment === "prepaid" && {
      title: "Add credit",
      why: "Your plan is paid in advance.",
      path: "billing?add=credit",
      done: called || isPositive(account.data.balance),
    },
    can("deploy") && {
      title: "Deploy a model",
      why: "Upload an ONNX or XGBoost model, and give it an endpoint.",
      path: "models",
      done: called || deployed.length > 0,
    },
    keys && {
      title: "Create a key",
      why: "Your programs call the API with it.",
      path: "keys",
      done: keys.data.items.length > 0,
    },
    can("infer") && {
      title: "Make a call",
      why: "Try the playground, or copy a snippet into your code.",
      path: deployed[0] ? `endpoints/${deployed[0].name}` : "endpoints",
      done: called,
    },
  ];
  return steps.filter((step) => !!step);
}
