import { SimpleGrid } from "@mantine/core";
import type { Schemas } from "anser";
import type { ComponentType } from "react";

import { Details, DialogButton, formatTime, formatWord, Section, Time, useMoney } from "@/kit";

import { LimitDetails } from "../common/limits";
import { PlanLink } from "../common/links";
import { ChangePlan, EditBilling, EditLimits, type EditProps } from "./editTerms";

export function Terms({ tenant }: { tenant: Schemas["Tenant"] }) {
  const money = useMoney();
  const { account } = tenant;
  const { card, auto_top_up: topUp, promotions } = account;
  const button = (label: string, Dialog: ComponentType<EditProps>) =>
    !tenant.deleted_at && (
      <DialogButton size="compact-sm" dialog={(close) => <Dialog tenant={tenant} onClose={close} />}>
        {label}
      </DialogButton>
    );
  const expiring = promotions.map(({ remaining, expires_at }, index) => (
    <div key={index}>
      {money(remaining)} until {formatTime(expires_at)}
    </div>
  ));
  return (
    <SimpleGrid cols={{ base: 1, lg: 2 }}>
      <SimpleGrid cols={1}>
        <Section title="Plan" actions={button("Change plan", ChangePlan)} panel>
          <Details
            items={{
              Plan: <PlanLink name={tenant.plan} />,
              Payment: formatWord(account.payment),
              Card: card && `${formatWord(card.brand)} ending in ${card.last_digits}`,
              "Automatic top-up": topUp && `${money(topUp.amount)} when under ${money(topUp.below)}`,
              "Expiring credit": expiring.length > 0 && expiring,
              "Tenant since": <Time value={tenant.created_at} absolute />,
            }}
          />
        </Section>
        <Section title="Cap and tax" actions={button("Edit cap and tax", EditBilling)} panel>
          <Details
            items={{
              "Your monthly cap": account.operator_cap ? money(account.operator_cap) : "None",
              "Its own cap": account.cap ? money(account.cap) : "None",
              Tax: `${account.tax_percent}%`,
              "Name on invoices": account.billing_name || tenant.name,
              Address: account.address ? <span style={{ whiteSpace: "pre-line" }}>{account.address}</span> : null,
              "Tax id": account.tax_id || null,
            }}
          />
        </Section>
      </SimpleGrid>
      {!tenant.deleted_at && (
        <Section title="Limits" actions={button("Edit limits", EditLimits)} panel>
          <LimitDetails limits={tenant.limits} />
        </Section>
      )}
    </SimpleGrid>
  );
}
