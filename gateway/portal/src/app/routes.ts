import {
  Box,
  Building2,
  ChartColumn,
  CircleUser,
  Cpu,
  CreditCard,
  FileText,
  GraduationCap,
  HardDrive,
  House,
  KeyRound,
  ListOrdered,
  Lock,
  type LucideIcon,
  Monitor,
  Network,
  NotebookText,
  Play,
  ScanSearch,
  ScrollText,
  Server,
  SlidersHorizontal,
  Tags,
  Users,
  Zap,
} from "lucide-react";
import { type ComponentType, lazy } from "react";

import type { Scope } from "@/kit/tenant";

export interface Area {
  /** Under the tenant's or the operator's root. The area renders whatever lies below it. */
  path: string;
  label: string;
  icon: LucideIcon;
  group?: string;
  scope?: Scope;
  Page: ComponentType;
}

type Load = () => Promise<{ default: ComponentType }>;

function area(path: string, label: string, icon: LucideIcon, load: Load, group?: string, scope?: Scope): Area {
  return { path, label, icon, group, scope, Page: lazy(load) };
}

export const tenantAreas = [
  area("", "Overview", House, () => import("@/pages/overview")),
  area("models", "Models", Box, () => import("@/pages/models"), "Inference", "read"),
  area("endpoints", "Endpoints", Zap, () => import("@/pages/endpoints"), "Inference", "read"),
  area("indexes", "Indexes", ScanSearch, () => import("@/pages/indexes"), "Inference", "read"),
  area("jobs", "Jobs", Play, () => import("@/pages/jobs"), "Compute", "read"),
  area("train", "Train", GraduationCap, () => import("@/pages/train"), "Compute", "run"),
  area("sweeps", "Sweeps", SlidersHorizontal, () => import("@/pages/sweeps"), "Compute", "read"),
  area("workspaces", "Workspaces", NotebookText, () => import("@/pages/workspaces"), "Compute", "read"),
  area("vms", "Virtual machines", Monitor, () => import("@/pages/vms"), "Compute", "read"),
  area("volumes", "Volumes", HardDrive, () => import("@/pages/volumes"), "Compute", "read"),
  area("secrets", "Secrets", Lock, () => import("@/pages/secrets"), "Compute", "read"),
  area("usage", "Usage", ChartColumn, () => import("@/pages/usage"), "Money", "billing"),
  area("billing", "Billing", CreditCard, () => import("@/pages/billing"), "Money", "billing"),
  area("invoices", "Invoices", FileText, () => import("@/pages/invoices"), "Money", "billing"),
  area("keys", "API keys", KeyRound, () => import("@/pages/keys"), "Access", "keys"),
  area("members", "Members", Users, () => import("@/pages/members"), "Access", "members"),
  area("audit", "Audit log", ScrollText, () => import("@/pages/audit"), "Access", "audit"),
];

export const operatorAreas = [
  area("", "Overview", House, () => import("@/pages/operator/overview")),
  area("tenants", "Tenants", Building2, () => import("@/pages/operator/tenants"), "Business"),
  area("plans", "Plans", Tags, () => import("@/pages/operator/plans"), "Business"),
  area("revenue", "Revenue", ChartColumn, () => import("@/pages/operator/revenue"), "Business"),
  area("machines", "Machines", Cpu, () => import("@/pages/operator/machines"), "Capacity"),
  area("hosts", "Hosts", Server, () => import("@/pages/operator/hosts"), "Capacity"),
  area("gateways", "Gateways", Network, () => import("@/pages/operator/gateways"), "Capacity"),
  area("queue", "Queue", ListOrdered, () => import("@/pages/operator/queue"), "Capacity"),
  area("users", "Users", Users, () => import("@/pages/operator/users"), "Access"),
  area("audit", "Audit log", ScrollText, () => import("@/pages/operator/audit"), "Access"),
];

export const accountAreas = [area("", "Account", CircleUser, () => import("@/pages/account"))];

/** Pages in a centred card, without the sidebar. */
export const doorways = [
  { path: "sign-in", Page: lazy(() => import("@/pages/auth/SignIn")) },
  { path: "sign-up", Page: lazy(() => import("@/pages/auth/SignUp")) },
  { path: "forgot-password", Page: lazy(() => import("@/pages/auth/ForgotPassword")) },
  { path: "reset-password", Page: lazy(() => import("@/pages/auth/ResetPassword")) },
  { path: "invitation", Page: lazy(() => import("@/pages/auth/Invitation")) },
  { path: "enter", Page: lazy(() => import("@/pages/auth/Enter")) },
];

export const signedInDoorways = [
  { path: "command-line", Page: lazy(() => import("@/pages/auth/CommandLine")) },
  { path: "welcome", Page: lazy(() => import("@/pages/auth/Welcome")) },
];

export const Reference = lazy(() => import("@/pages/reference"));
