import { PageHeader, useCan } from "@/kit";

import { FirstSteps } from "./FirstSteps";
import { Running } from "./Running";
import { Spending } from "./Spending";

export default function Overview() {
  const can = useCan();
  return (
    <>
      <PageHeader title="Overview" />
      <FirstSteps />
      {can("billing") && <Spending />}
      {can("read") && <Running />}
    </>
  );
}
