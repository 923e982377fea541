import { NativeSelect } from "@mantine/core";

import { useUrlState } from "@/kit";

import { formatMonth, isMonth, monthsUpTo, thisMonth } from "./calendar";

const MONTHS_OFFERED = 24;

/** The month in the address, and the select that changes it. */
export function useMonth({ labelled = false } = {}) {
  const [wanted, choose] = useUrlState("month", thisMonth());
  const month = isMonth(wanted) ? wanted : thisMonth();
  const offered = new Set([...monthsUpTo(thisMonth(), MONTHS_OFFERED), month]);
  const select = (
    <NativeSelect
      {...{ [labelled ? "label" : "aria-label"]: "Month" }}
      data={[...offered].map((value) => ({ value, label: formatMonth(value) }))}
      value={month}
      onChange={(event) => choose(event.target.value)}
    />
  );
  return { month, select };
}
