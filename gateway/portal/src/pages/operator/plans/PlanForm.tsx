import { SimpleGrid } from "@mantine/core";
import type { Schemas } from "anser";
import { useState } from "react";
import { useNavigate, useParams } from "react-router";

import {
  CheckboxField,
  Form,
  Loading,
  MoneyField,
  NameField,
  NumberField,
  PageHeader,
  QueryState,
  Section,
  SelectField,
  useClient,
  useForm,
  useGet,
} from "@/kit";
import { usePayableCheck } from "@/money";

import { LimitFields, MAX_COUNT } from "../common/limits";
import { optionsOf } from "../common/words";
import { checkKnownInTime, checkPrice } from "./checks";
import { type DraftForm, draftOf, planOf } from "./draft";
import { PriceFields } from "./PriceFields";

const PAYMENTS = { postpaid: "Postpaid", prepaid: "Prepaid" };
const PAYMENT_MEANINGS = {
  postpaid: "The balance may go below zero.",
  prepaid: "What the credit cannot cover is refused.",
};
const QPS_FORMS = { reserved: "Reserved", daily_peak: "Daily peak", percentile: "95th percentile" };
const QPS_MEANINGS = {
  reserved: "For each reserved QPS for an hour.",
  daily_peak: "For each QPS of each day's highest sample.",
  percentile: "For each QPS of the month's 95th percentile.",
};

function QpsFields({ form }: { form: DraftForm }) {
  const kind = form.values.qps_form;
  return (
    <SimpleGrid cols={{ base: 1, xs: 2, lg: 4 }}>
      <SelectField
        form={form}
        name="qps_form"
        label="Form"
        placeholder="None"
        options={optionsOf(QPS_FORMS)}
        check={(chosen) => checkKnownInTime(form.values, chosen)}
      />
      {kind && (
        <MoneyField
          form={form}
          name="qps_price"
          label="Price of a QPS"
          description={QPS_MEANINGS[kind]}
          check={checkPrice}
          required
        />
      )}
      {kind === "reserved" && (
        <>
          <NumberField
            form={form}
            name="qps_reserved"
            label="Reserved QPS"
            description="A price, and not a limit."
            integer
            min={1}
            max={MAX_COUNT}
            required
          />
          <MoneyField
            form={form}
            name="qps_excess"
            label="Price of an excess request"
            description="For each of a minute beyond those reserved."
            check={checkPrice}
            required
          />
        </>
      )}
    </SimpleGrid>
  );
}

function PlanForm({ plan }: { plan?: Schemas["Plan"] }) {
  const { api } = useClient();
  const navigate = useNavigate();
  const checkFee = usePayableCheck({ mayBeZero: true });
  const [{ initial, version }] = useState(() => ({ initial: draftOf(plan), version: plan?.version }));

  async function revise(name: string, body: Schemas["NewPlan"]) {
    const params = { path: { name } };
    const latest = (await api.GET("/api/v1/operator/plans/{name}", { params })).data.version;
    if (latest !== version) {
      throw new Error(`Version ${latest} was made after you opened this form. Reload the page to start from it.`);
    }
    return api.PUT("/api/v1/operator/plans/{name}", { params, body });
  }

  const form = useForm({
    initial,
    async submit(draft) {
      const body = planOf(draft);
      return (await (plan ? revise(plan.name, body) : api.POST("/api/v1/operator/plans", { body }))).data;
    },
    onDone: ({ name }) => void navigate(`/operator/plans/${name}`),
  });
  return (
    <Form
      form={form}
      submit={plan ? "Save new version" : "Create plan"}
      onCancel={() => void navigate(`/operator/plans/${plan?.name ?? ""}`)}
    >
      <Section title="Terms" panel>
        <SimpleGrid cols={{ base: 1, xs: 2, lg: 4 }}>
          <NameField
            form={form}
            name="name"
            label="Name"
            placeholder="team"
            disabled={Boolean(plan)}
            autoFocus={!plan}
          />
          <SelectField
            form={form}
            name="payment"
            label="Payment"
            description={PAYMENT_MEANINGS[form.values.payment]}
            options={optionsOf(PAYMENTS)}
          />
          <MoneyField
            form={form}
            name="monthly_fee"
            label="Monthly fee"
            check={checkFee}
            placeholder="0"
            description="It accrues by the second."
          />
          <NumberField
            form={form}
            name="discount"
            label="Preemptible discount"
            placeholder="0"
            unit="%"
            description="Off a preemptible job's time."
            integer
            max={100}
          />
        </SimpleGrid>
        <CheckboxField form={form} name="private" label="Private" description="Only its own tenants see it." />
      </Section>
      <Section
        title="Prices"
        description="A meter with no price is free. Tiers count what comes after the free units."
        panel
      >
        <PriceFields form={form} />
      </Section>
      <Section
        title="Pricing by QPS"
        description="Besides the prices above. A sample is one minute's requests divided by 60."
        panel
      >
        <QpsFields form={form} />
      </Section>
      <Section title="Limits" description="For each tenant that has not been given its own." panel>
        <LimitFields form={form} hasDefaults />
      </Section>
    </Form>
  );
}

export function CreatePlan() {
  return (
    <>
      <PageHeader title="Create a plan" back={{ to: "/operator/plans", label: "Plans" }} />
      <PlanForm />
    </>
  );
}

export function RevisePlan() {
  const { name = "" } = useParams();
  const query = useGet("/api/v1/operator/plans/{name}", { params: { path: { name } } });
  return (
    <>
      <PageHeader
        title={`Revise ${name}`}
        description="The new version holds for the plan's tenants from the second that you save it. It never reprices the past."
        back={{ to: `/operator/plans/${name}`, label: name }}
      />
      {/* A remembered reply may be of an older version. */}
      <QueryState query={query}>
        {(plan) => (query.isFetchedAfterMount ? <PlanForm key={name} plan={plan} /> : <Loading />)}
      </QueryState>
    </>
  );
}
