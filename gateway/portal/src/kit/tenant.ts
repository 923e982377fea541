import type { Schemas } from "anser";
import { createContext, use } from "react";

export type Scope = "infer" | `infer:${string}` | "read" | "deploy" | "run" | "billing" | "keys" | "members" | "audit";
type Membership = Extract<Schemas["Identity"], { kind: "tenant" }>;

export const TenantContext = createContext<Membership | null>(null);

export function allows({ scopes, suspended }: Membership, scope: Scope): boolean {
  if (suspended && scope !== "billing") return false;
  return scopes.includes(scope) || (scope.startsWith("infer:") && scopes.includes("infer"));
}

/** For pages under `/t/:tenant`. */
export function useTenant() {
  const membership = use(TenantContext);
  if (!membership) throw new Error("this page has no tenant");
  const { tenant: name, role, scopes, limits, suspended } = membership;
  /** `to("jobs", name)` is the address of that page of this tenant. */
  const to = (...parts: (string | number)[]) => ["/t", name, ...parts].join("/");
  return { name, role, scopes, limits, suspended, to };
}

/** Outside a tenant's pages, no scope is held. */
export function useCan(): (scope: Scope) => boolean {
  const membership = use(TenantContext);
  return (scope) => membership !== null && allows(membership, scope);
}
