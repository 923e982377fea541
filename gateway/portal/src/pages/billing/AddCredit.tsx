import { Button, Group, Stack, Text } from "@mantine/core";

import { Dialog, FormDialog, MoneyField, useForm, useMoney, useServerInfo, useTenant } from "@/kit";
import { isPositive } from "@/money";

import { type Account } from "./account";
import { useCheckout } from "./checkout";
import { blaming } from "./checks";

interface Props {
  account: Account;
  onClose: () => void;
}

export function AddCredit(props: Props) {
  if (useServerInfo().takes_cards) return <TopUp {...props} />;
  return (
    <Dialog title="Add credit" onClose={props.onClose}>
      <Stack>
        <HowToPay />
        <Group justify="flex-end">
          <Button onClick={props.onClose}>Done</Button>
        </Group>
      </Stack>
    </Dialog>
  );
}

export function HowToPay() {
  return (
    <Text>
      This server takes no cards. Pay its operator as you have agreed, such as by bank transfer, and quote the tenant{" "}
      <b>{useTenant().name}</b> or an invoice's number. The payment reaches your balance when the operator records it.
    </Text>
  );
}

function TopUp({ account, onClose }: Props) {
  const money = useMoney();
  const checkOut = useCheckout();
  const owes = isPositive(account.owed);
  const form = useForm({
    initial: { amount: owes ? account.owed : "" },
    submit: ({ amount }) => blaming("amount", checkOut(amount)),
  });
  return (
    <FormDialog form={form} title="Add credit" submit="Continue to Stripe" onClose={onClose}>
      <MoneyField
        form={form}
        name="amount"
        label="Amount"
        description={owes && `You owe ${money(account.owed)}, which is paid first.`}
        required
        autoFocus
      />
      <Text c="dimmed">
        You pay on Stripe's page, and then return here. The card is saved, and later invoices are charged to it.
      </Text>
    </FormDialog>
  );
}
