import type { Schemas } from "anser";

import { FieldError, FormDialog, messageOf, MoneyField, TextField, useClient, useForm, useServerInfo } from "@/kit";
import { checkPositive, isPositive } from "@/money";

interface Props {
  alerts: Schemas["Alerts"];
  onClose: () => void;
}

/** A comma alone separates nothing, so that 1,500 is refused and not read as two amounts. */
const split = (text: string) => text.split(/,?\s+|,$/).filter(Boolean);

function listOf(most: number, isValid: (item: string) => boolean, advice: string) {
  return (text: string) => {
    if (!split(text).every(isValid)) return advice;
    return split(text).length > most ? `Enter at most ${most}.` : undefined;
  };
}

const isAmount = (text: string) => /^\d+(\.\d{1,12})?$/.test(text) && isPositive(text);
const checkAmounts = listOf(20, isAmount, "Enter amounts above 0, such as 100, 1500.");
const checkShares = listOf(20, (text) => /^[1-9]\d?$/.test(text), "Enter whole numbers from 1 to 99, such as 50, 80.");
const checkEmails = listOf(5, (text) => /^[^@,]+@[^@,]+$/.test(text), "Enter addresses, with spaces between.");

export function useUpdateAlerts() {
  const { api } = useClient();
  return async (body: Schemas["AlertsUpdate"]) => (await api.PATCH("/api/v1/alerts", { body })).data;
}

export function EditThresholds({ alerts, onClose }: Props) {
  const update = useUpdateAlerts();
  const form = useForm({
    initial: {
      spend: alerts.spend.join(", "),
      cap_percent: alerts.cap_percent.join(", "),
      low_balance: alerts.low_balance ?? "",
    },
    submit: ({ spend, cap_percent, low_balance }) =>
      update({ spend: split(spend), cap_percent: split(cap_percent).map(Number), low_balance: low_balance || null }),
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title="When to alert" submit="Save" onClose={onClose}>
      <TextField
        form={form}
        name="spend"
        label="A month's charges pass"
        description="One amount or several, such as 100, 250."
        unit={useServerInfo().currency}
        check={checkAmounts}
        autoFocus
      />
      <TextField form={form} name="cap_percent" label="They pass a share of the cap" unit="%" check={checkShares} />
      <MoneyField form={form} name="low_balance" label="The balance falls under" check={checkPositive} />
    </FormDialog>
  );
}

export function EditDestinations({ alerts, onClose, onSaved }: Props & { onSaved: (saved: Props["alerts"]) => void }) {
  const update = useUpdateAlerts();
  // Addresses from when the server did send mail must stay within reach, to be removed.
  const mails = useServerInfo().sends_mail || alerts.emails.length > 0;
  const form = useForm({
    initial: { webhook_url: alerts.webhook_url ?? "", emails: alerts.emails.join(", ") },
    submit: ({ webhook_url, emails }) =>
      update({ webhook_url: webhook_url.trim() || null, emails: split(emails) }).catch((error: Error) => {
        const [, aboutWebhook] = /^webhook_url: (.*)/s.exec(error.message) ?? [];
        throw aboutWebhook ? new FieldError("webhook_url", messageOf(aboutWebhook)) : error;
      }),
    onDone(saved) {
      onClose();
      onSaved(saved);
    },
  });
  return (
    <FormDialog form={form} title="Where alerts go" submit="Save" onClose={onClose}>
      <TextField
        form={form}
        name="webhook_url"
        label="Webhook"
        type="url"
        placeholder="https://example.com/hook"
        description="A public address. A new one gets a new signing secret."
        autoFocus
      />
      {mails && (
        <TextField form={form} name="emails" label="Email addresses" description="Up to 5." check={checkEmails} />
      )}
    </FormDialog>
  );
}
