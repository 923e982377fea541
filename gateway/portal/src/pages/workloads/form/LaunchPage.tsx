import { Stack } from "@mantine/core";
import type { ReactNode } from "react";
import { useNavigate } from "react-router";

import { Form, type FormState, NotFound, PageHeader, QueryState, useCan, useTenant } from "@/kit";

import type { Area } from "../WorkloadList";
import "../workloads.css";
import { type Catalog, useCatalog } from "./catalog";

/** Where going back leads. */
type Origin = Area | `endpoints/${string}`;

interface PageProps {
  area: Origin;
  /** Of the page that it leads back to. */
  label: string;
  title: string;
  children: (catalog: Catalog) => ReactNode;
}

/** The page of a form that starts a workload. */
export function LaunchPage({ area, label, title, children }: PageProps) {
  const { to } = useTenant();
  const catalog = useCatalog();
  if (!useCan()("run")) return <NotFound />;
  return (
    <>
      <PageHeader title={title} back={{ to: to(area), label }} />
      <QueryState query={catalog}>{children}</QueryState>
    </>
  );
}

interface FormProps<Values extends object> {
  area: Origin;
  form: FormState<Values>;
  submit: string;
  price: ReactNode;
  children: ReactNode;
}

export function LaunchForm<Values extends object>({ area, form, submit, price, children }: FormProps<Values>) {
  const { to } = useTenant();
  const navigate = useNavigate();
  return (
    <Form form={form} submit={submit} onCancel={() => void navigate(to(area))}>
      <div className="launch">
        <Stack>{children}</Stack>
        <div className="launch-price">{price}</div>
      </div>
    </Form>
  );
}
