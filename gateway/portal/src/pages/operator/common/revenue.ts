// Exact sums over a month's revenue.

import type { Schemas } from "anser";
import Big from "big.js";

import { useAll } from "@/kit";

import { splitItem } from "./words";

export type Line = Schemas["Revenue"];

/** A long list takes many calls, so it is read less often. */
const poll = (lines: Line[] = []) => 30_000 + 20 * lines.length;

export const useRevenue = (month: string) =>
  useAll("/api/v1/operator/billing/revenue", { params: { query: { month } }, poll });

const sum = (decimals: string[]) => decimals.reduce((total, decimal) => total.plus(decimal), new Big(0)).toFixed();

export const amountOf = (lines: Line[]) => sum(lines.map((line) => line.amount));
export const quantityOf = (lines: Line[]) => sum(lines.map((line) => line.quantity));
export const gpuHoursOf = (lines: Line[]) => quantityOf(lines.filter((it) => splitItem(it.item).meter === "gpu_hours"));

export interface Share {
  name: string;
  lines: Line[];
  amount: string;
}

/** The largest first. */
export function sharesOf(all: Line[], by: "tenant" | "item"): Share[] {
  return [...Map.groupBy(all, (line) => line[by])]
    .map(([name, lines]) => ({ name, lines, amount: amountOf(lines) }))
    .sort((one, other) => new Big(other.amount).cmp(one.amount));
}
