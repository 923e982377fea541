import { Group, Progress } from "@mantine/core";
import type { Schemas } from "anser";
import Big from "big.js";

import {
  type Column,
  ConfirmButton,
  DataTable,
  Details,
  DialogButton,
  Empty,
  FormDialog,
  Money,
  MoneyField,
  NameField,
  QueryState,
  Section,
  SelectField,
  useAll,
  useCan,
  useClient,
  useForm,
  useGet,
  useMoney,
} from "@/kit";
import { isPositive } from "@/money";

import { type Account, effectiveCap, useUpdateAccount } from "./account";
import { blaming } from "./checks";

function Used({ spent, cap }: { spent: string; cap: string }) {
  const percent = isPositive(cap) ? new Big(spent).div(cap).times(100).round(0, Big.roundDown).toNumber() : 100;
  return (
    <Group gap="xs" wrap="nowrap">
      <Progress
        aria-label="Share of the cap"
        w={120}
        value={Math.min(percent, 100)}
        color={percent < 100 ? undefined : "red"}
      />
      <span>{percent}%</span>
    </Group>
  );
}

export function Caps({ account }: { account: Account }) {
  return (
    <>
      <TenantCap account={account} />
      <KeyCaps />
    </>
  );
}

function TenantCap({ account }: { account: Account }) {
  const update = useUpdateAccount();
  const { cap, operator_cap, spent } = account;
  const effective = effectiveCap(account);
  const actions = (
    <>
      <DialogButton dialog={(close) => <EditCap account={account} onClose={close} />}>
        {cap ? "Change" : "Set a cap"}
      </DialogButton>
      {cap && (
        <ConfirmButton size="sm" title="Lift the cap?" confirm="Lift" onConfirm={() => update({ cap: null })}>
          {operator_cap ? "Only the operator's cap" : "No cap"} will limit a month's charges.
        </ConfirmButton>
      )}
    </>
  );
  return (
    <Section
      panel
      title="Monthly cap"
      description="At the cap, requests are refused and what is paid for by time stops. Fees and storage go on accruing."
      actions={actions}
    >
      <Details
        items={{
          "Your cap": cap ? <Money amount={cap} exact /> : "None",
          "The operator's cap": operator_cap && <Money amount={operator_cap} exact />,
          Used: effective && <Used spent={spent} cap={effective} />,
        }}
      />
    </Section>
  );
}

function EditCap({ account, onClose }: { account: Account; onClose: () => void }) {
  const money = useMoney();
  const update = useUpdateAccount();
  const form = useForm({
    initial: { cap: account.cap ?? "" },
    submit: (values) => blaming("cap", update(values)),
    onDone: onClose,
  });
  const description = [
    `Before tax. This month has cost ${money(account.spent)}, so a cap of that or less stops spending at once.`,
    account.operator_cap && `The operator's cap of ${money(account.operator_cap)} holds too.`,
  ].join(" ");
  return (
    <FormDialog form={form} title="Cap each month's charges" submit="Save" onClose={onClose}>
      <MoneyField form={form} name="cap" label="Cap" description={description} required autoFocus />
    </FormDialog>
  );
}

const columns: Column<Schemas["KeyCap"]>[] = [
  { header: "Key", cell: ({ key }) => key },
  { header: "Used", cell: ({ spent, cap }) => <Used spent={spent} cap={cap} /> },
  { header: "Spent", align: "right", cell: ({ spent }) => <Money amount={spent} /> },
  { header: "Cap", align: "right", cell: ({ cap }) => <Money amount={cap} exact /> },
];

function KeyCaps() {
  const { api } = useClient();
  const caps = useGet("/api/v1/account/key-caps", { poll: 15_000 });
  const actions = (cap: Schemas["KeyCap"]) => (
    <>
      <DialogButton size="compact-sm" dialog={(close) => <EditKeyCap old={cap} onClose={close} />}>
        Change
      </DialogButton>
      <ConfirmButton
        title={`Lift the cap on ${cap.key}?`}
        confirm="Lift"
        onConfirm={() => api.DELETE("/api/v1/account/key-caps/{name}", { params: { path: { name: cap.key } } })}
      >
        The key will be able to spend as much as the tenant can.
      </ConfirmButton>
    </>
  );
  return (
    <Section
      title="Caps on keys"
      description="Each limits a month's calls with one key and its tokens. Fees and workers' time do not count."
      actions={<DialogButton dialog={(close) => <EditKeyCap onClose={close} />}>Cap a key</DialogButton>}
    >
      <QueryState query={caps} empty={<Empty title="No key has a cap" />}>
        {({ items }) => (
          <DataTable label="Caps on keys" rows={items} columns={columns} rowKey={({ key }) => key} actions={actions} />
        )}
      </QueryState>
    </Section>
  );
}

function EditKeyCap({ old, onClose }: { old?: Schemas["KeyCap"]; onClose: () => void }) {
  const { api } = useClient();
  // A role that may not list the keys can still cap one by its name.
  const choosing = useCan()("keys") && !old;
  const keys = useAll("/api/v1/keys", { enabled: choosing });
  const form = useForm({
    initial: { key: old?.key ?? "", cap: old?.cap ?? "" },
    submit({ key: name, cap }) {
      const call = api.PUT("/api/v1/account/key-caps/{name}", { params: { path: { name } }, body: { cap } });
      return blaming("key", call, "not_found");
    },
    onDone: onClose,
  });
  return (
    <FormDialog form={form} title="Cap a key" submit="Save" onClose={onClose}>
      {choosing ? (
        <QueryState query={keys}>
          {(all) => (
            <SelectField
              form={form}
              name="key"
              label="Key"
              placeholder={all.length ? "Choose one" : "There are no keys yet"}
              options={all.map(({ name }) => name)}
              required
            />
          )}
        </QueryState>
      ) : (
        <NameField form={form} name="key" label="Key" readOnly={Boolean(old)} autoFocus={!old} />
      )}
      <MoneyField form={form} name="cap" label="Monthly cap" required />
    </FormDialog>
  );
}
