// Each dialog sends only what was changed in it, so that it undoes nobody else's change.

import { SimpleGrid, Text } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";

import { FormDialog, MoneyField, NumberField, TextAreaField, TextField, useClient, useForm } from "@/kit";

import { changedLimits, LimitFields, limitTexts } from "../common/limits";
import { PlanField } from "./PlanField";

export interface EditProps {
  tenant: Schemas["Tenant"];
  onClose: () => void;
}

function useTenantForm<Values extends object>(
  { tenant: { name }, onClose }: EditProps,
  current: Values,
  update: (values: Values, before: Values) => Schemas["TenantUpdate"],
) {
  const { api } = useClient();
  const [initial] = useState(current);
  return useForm({
    initial,
    submit: (values) =>
      api.PATCH("/api/v1/operator/tenants/{name}", { params: { path: { name } }, body: update(values, initial) }),
    onDone: onClose,
  });
}

export function ChangePlan(props: EditProps) {
  const form = useTenantForm(props, { plan: props.tenant.plan }, (values) => values);
  return (
    <FormDialog
      form={form}
      title={`Change the plan of ${props.tenant.name}`}
      submit="Change plan"
      size="lg"
      onClose={props.onClose}
    >
      <PlanField
        form={form}
        name="plan"
        description="It holds from now on, and never reprices the past. Limits that the tenant was given stay."
      />
    </FormDialog>
  );
}

export function EditLimits(props: EditProps) {
  const form = useTenantForm(props, limitTexts(props.tenant.limits), (texts, before) => ({
    limits: changedLimits(texts, before),
  }));
  return (
    <FormDialog form={form} title={`Limits of ${props.tenant.name}`} submit="Save" size="lg" onClose={props.onClose}>
      <Text c="dimmed">A limit that differs from the plan's stays when the plan changes.</Text>
      <LimitFields form={form} />
    </FormDialog>
  );
}

export function EditBilling(props: EditProps) {
  const { name, account } = props.tenant;
  const { operator_cap, tax_percent, billing_name, address, tax_id } = account;
  const current = { operator_cap: operator_cap ?? "", tax_percent, billing_name, address, tax_id };
  const form = useTenantForm(props, current, (values, before) => {
    const changed = (field: keyof typeof current) => (values[field] === before[field] ? undefined : values[field]);
    const cap = changed("operator_cap");
    return {
      account: {
        operator_cap: cap === "" ? null : cap,
        tax_percent: changed("tax_percent"),
        billing_name: changed("billing_name"),
        address: changed("address"),
        tax_id: changed("tax_id"),
      },
    };
  });
  const checkTax = (text: string) =>
    /^\d+(\.\d{1,4})?$/.test(text) ? undefined : "Use up to 4 decimals, such as 7.25.";
  return (
    <FormDialog form={form} title={`Cap and tax of ${name}`} submit="Save" size="lg" onClose={props.onClose}>
      <SimpleGrid cols={{ base: 1, xs: 2 }}>
        <MoneyField
          form={form}
          name="operator_cap"
          label="Monthly cap"
          placeholder="None"
          description="Before tax. The tenant cannot raise it."
        />
        <NumberField
          form={form}
          name="tax_percent"
          label="Tax rate"
          unit="%"
          max={100}
          check={checkTax}
          description="For invoices from now on."
          required
        />
        <TextField form={form} name="billing_name" label="Name on invoices" placeholder={name} />
        <TextField form={form} name="tax_id" label="Tax id" />
      </SimpleGrid>
      <TextAreaField form={form} name="address" label="Address" description="Up to six lines." />
    </FormDialog>
  );
}
