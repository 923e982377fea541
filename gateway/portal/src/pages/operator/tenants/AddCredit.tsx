import { Text } from "@mantine/core";

import { FormDialog, MoneyField, optional, TextField, useClient, useForm, useOnce } from "@/kit";
import { checkPositive } from "@/money";

/** A day, and not a span from now, so that a repeat of the call has the same body. */
const startOfDay = (day: string) => `${day}T00:00:00Z`;
const checkFuture = (day: string) =>
  new Date(startOfDay(day)) > new Date() ? undefined : "Choose a day in the future.";

export function AddCredit({ tenant, onClose }: { tenant: string; onClose: () => void }) {
  const { api } = useClient();
  const once = useOnce(`credit ${tenant}`);
  const form = useForm({
    initial: { amount: "", note: "", day: "" },
    submit: ({ amount, note, day }) =>
      once((header) =>
        api.POST("/api/v1/operator/tenants/{name}/credits", {
          params: { path: { name: tenant }, header },
          body: { amount, note: optional(note), expires_at: optional(day, startOfDay) },
        }),
      ),
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title={`Add credit to ${tenant}`} submit="Add credit" onClose={onClose}>
      <Text c="dimmed">
        For credit for which no money came. It pays the oldest invoices first, and cannot be taken back.
      </Text>
      <MoneyField form={form} name="amount" label="Amount" check={checkPositive} required autoFocus />
      <TextField
        form={form}
        name="note"
        label="Note"
        placeholder="Goodwill"
        description="The tenant sees it in its ledger."
      />
      <TextField
        form={form}
        name="day"
        path="expires_at"
        type="date"
        label="Expires"
        description="Optional. Such credit is spent first, and what is left is taken back when this day starts in UTC."
        check={checkFuture}
      />
    </FormDialog>
  );
}
