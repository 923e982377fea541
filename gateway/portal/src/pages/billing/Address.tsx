import { Box } from "@mantine/core";

import { Form, Section, TextAreaField, TextField, useForm, useTenant } from "@/kit";

import { type Account, useUpdateAccount } from "./account";

function checkLine(text: string) {
  return [...text].length > 200 ? "Use up to 200 characters on a line." : undefined;
}

function checkAddress(text: string) {
  const lines = text.trim().split("\n");
  return lines.length > 6 ? "Use up to six lines." : lines.map(checkLine).find(Boolean);
}

export function Address({ account: { billing_name, address, tax_id, tax_percent } }: { account: Account }) {
  const tenant = useTenant();
  const form = useForm({ initial: { billing_name, address, tax_id }, submit: useUpdateAccount() });
  return (
    <Box maw={560}>
      <Section panel title="Name and address" description="For future invoices. One that is issued never changes.">
        <Form form={form} submit="Save" success="Saved">
          <TextField form={form} name="billing_name" label="Name" placeholder={tenant.name} check={checkLine} />
          <TextAreaField form={form} name="address" label="Address" check={checkAddress} />
          <TextField
            form={form}
            name="tax_id"
            label="Tax ID"
            description={`Your tax rate, which the operator sets, is ${tax_percent}%.`}
            check={checkLine}
          />
        </Form>
      </Section>
    </Box>
  );
}
