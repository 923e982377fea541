// A plan as its form holds it, and back. A revision replaces the whole plan, so the draft has every part of one.

import type { Schemas } from "anser";

import { type FormState, optional } from "@/kit";

import { changedLimits, type LimitTexts, limitTexts } from "../common/limits";

/** A form's fields are flat, so those of a price or a tier are named after its row, as in `row7.meter`. */
export type Row = `row${number}`;
type RowTexts = Record<`${Row}.${string}`, string>;

export interface PriceRow {
  row: Row;
  /** A flat price uses only the first. */
  tiers: [Row, ...Row[]];
}

export interface Draft extends LimitTexts, RowTexts {
  name: string;
  payment: Schemas["Payment"];
  monthly_fee: string;
  discount: string;
  private: boolean;
  prices: PriceRow[];
  qps_form: Schemas["QpsForm"] | "";
  qps_price: string;
  qps_reserved: string;
  qps_excess: string;
}

export type DraftForm = FormState<Draft>;

let rowsMade = 0;
const newRow = (): Row => `row${++rowsMade}`;

export function draftTier({ up_to, unit_price }: Schemas["Tier"]) {
  const row = newRow();
  return { row, texts: { [`${row}.up_to`]: String(up_to ?? ""), [`${row}.unit_price`]: unit_price } as RowTexts };
}

export function draftPrice({ meter, gpu_type, free, unit_price, graduated, volume }: Schemas["Price"]) {
  const row = newRow();
  const tiers = (graduated ?? volume ?? [{ unit_price: unit_price ?? "" }]).map(draftTier);
  const own = {
    [`${row}.meter`]: meter,
    [`${row}.gpu_type`]: gpu_type ?? "",
    [`${row}.free`]: String(free ?? ""),
    [`${row}.tiering`]: graduated ? "graduated" : volume ? "volume" : "flat",
  };
  const texts: RowTexts = Object.assign(own, ...tiers.map((tier) => tier.texts));
  return { price: { row, tiers: tiers.map((tier) => tier.row) } as PriceRow, texts };
}

export function draftOf(plan?: Schemas["Plan"]): Draft {
  const prices = (plan?.prices ?? [{ meter: "requests" }]).map(draftPrice);
  const texts: RowTexts = Object.assign({}, ...prices.map((price) => price.texts));
  return {
    ...texts,
    ...limitTexts(plan?.limits),
    name: plan?.name ?? "",
    payment: plan?.payment ?? "postpaid",
    monthly_fee: plan?.monthly_fee ?? "",
    discount: String(plan?.preemptible_discount_percent ?? ""),
    private: plan?.private ?? false,
    prices: prices.map(({ price }) => price),
    qps_form: plan?.qps?.form ?? "",
    qps_price: plan?.qps?.unit_price ?? "",
    qps_reserved: String(plan?.qps?.reserved ?? ""),
    qps_excess: plan?.qps?.excess_price ?? "",
  };
}

export const textOf = (draft: Draft, row: Row, field: string) => draft[`${row}.${field}`] ?? "";

/** What a price is for. No two of a plan's may be for the same. */
export function productOf(draft: Draft, row: Row) {
  const meter = textOf(draft, row, "meter");
  return {
    meter,
    gpu_type: meter === "gpu_hours" ? optional(textOf(draft, row, "gpu_type").toLowerCase()) : undefined,
  };
}

function priceOf(draft: Draft, { row, tiers }: PriceRow): Schemas["NewPrice"] {
  const price = { ...productOf(draft, row), free: optional(textOf(draft, row, "free"), Number) };
  const tiering = textOf(draft, row, "tiering");
  if (tiering === "flat") return { ...price, unit_price: textOf(draft, tiers[0], "unit_price") };
  const tierOf = (tier: Row) => ({
    up_to: tier === tiers.at(-1) ? undefined : Number(textOf(draft, tier, "up_to")),
    unit_price: textOf(draft, tier, "unit_price"),
  });
  return { ...price, [tiering]: tiers.map(tierOf) };
}

function qpsOf({ qps_form: form, qps_price: unit_price, ...draft }: Draft): Schemas["NewQpsPrice"] | undefined {
  if (form === "") return undefined;
  if (form !== "reserved") return { form, unit_price };
  return { form, unit_price, reserved: Number(draft.qps_reserved), excess_price: draft.qps_excess };
}

export function planOf(draft: Draft): Schemas["NewPlan"] {
  return {
    name: draft.name,
    payment: draft.payment,
    monthly_fee: optional(draft.monthly_fee),
    prices: draft.prices.map((price) => priceOf(draft, price)),
    qps: qpsOf(draft),
    preemptible_discount_percent: Number(draft.discount),
    limits: changedLimits(draft),
    private: draft.private,
  };
}
