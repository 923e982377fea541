import { Button, SimpleGrid, Text } from "@mantine/core";

import {
  ConfirmButton,
  DialogButton,
  ErrorNotice,
  formatWord,
  FormDialog,
  MoneyField,
  Section,
  useAction,
  useClient,
  useForm,
  useMoney,
} from "@/kit";
import { checkPositive } from "@/money";

import { type Account, useUpdateAccount } from "./account";
import { useCheckout } from "./checkout";
import { blaming } from "./checks";

export function CardSettings({ account }: { account: Account }) {
  return (
    <SimpleGrid cols={{ base: 1, lg: 2 }} spacing="sm">
      <SavedCard account={account} />
      <AutoTopUp account={account} />
    </SimpleGrid>
  );
}

function SavedCard({ account: { card } }: { account: Account }) {
  const { api } = useClient();
  const save = useAction(useCheckout(), { refresh: false });
  const actions = (
    <>
      <Button variant="default" loading={save.isPending} onClick={() => save.mutate(undefined)}>
        {card ? "Replace" : "Save a card"}
      </Button>
      {card && (
        <ConfirmButton
          size="sm"
          title="Remove the card?"
          confirm="Remove"
          onConfirm={() => api.DELETE("/api/v1/account/card")}
        >
          Invoices will no longer be charged to it, and automatic top-ups end.
        </ConfirmButton>
      )}
    </>
  );
  return (
    <Section panel title="Card" actions={actions}>
      <ErrorNotice error={save.error} />
      {card ? (
        <Text>
          {formatWord(card.brand)} ending in {card.last_digits}. Each invoice is charged to it.
        </Text>
      ) : (
        <Text c="dimmed">None is saved. A new card shows here once Stripe has confirmed it.</Text>
      )}
    </Section>
  );
}

function AutoTopUp({ account }: { account: Account }) {
  const money = useMoney();
  const update = useUpdateAccount();
  const rule = account.auto_top_up;
  const actions = account.card && (
    <>
      <DialogButton dialog={(close) => <EditAutoTopUp account={account} onClose={close} />}>
        {rule ? "Change" : "Turn on"}
      </DialogButton>
      {rule && (
        <ConfirmButton
          size="sm"
          title="Turn automatic top-ups off?"
          confirm="Turn off"
          onConfirm={() => update({ auto_top_up: null })}
        >
          The balance will no longer be refilled from the card.
        </ConfirmButton>
      )}
    </>
  );
  return (
    <Section panel title="Automatic top-up" actions={actions}>
      {rule ? (
        <Text>
          The card is charged {money(rule.amount)} whenever the balance is under {money(rule.below)}.
        </Text>
      ) : (
        <Text c="dimmed">{account.card ? "It is off." : "It needs a saved card."}</Text>
      )}
    </Section>
  );
}

function EditAutoTopUp({ account, onClose }: { account: Account; onClose: () => void }) {
  const money = useMoney();
  const update = useUpdateAccount();
  const form = useForm({
    initial: account.auto_top_up ?? { below: "", amount: "" },
    submit: (auto_top_up) => blaming("amount", update({ auto_top_up })),
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title="Automatic top-up" submit="Save" onClose={onClose}>
      <MoneyField
        form={form}
        name="below"
        label="When the balance is under"
        description={`It is now ${money(account.balance)}. Anything higher charges the card at once.`}
        check={checkPositive}
        required
        autoFocus
      />
      <MoneyField
        form={form}
        name="amount"
        label="Charge the card"
        description="At most 10 times a day. A refund or a dispute turns this off."
        required
      />
    </FormDialog>
  );
}
