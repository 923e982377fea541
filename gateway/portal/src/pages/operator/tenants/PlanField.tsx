import { type FieldProps, QueryState, SelectField, useAll } from "@/kit";

import { PriceList } from "../common/PriceList";

/** Chooses a plan, and shows its prices. */
export function PlanField<Values extends object>(props: Omit<FieldProps<Values, string>, "label">) {
  const query = useAll("/api/v1/operator/plans");
  return (
    <QueryState query={query}>
      {(plans) => {
        const chosen = plans.find(({ name }) => name === props.form.values[props.name]);
        return (
          <>
            <SelectField {...props} label="Plan" options={plans.map(({ name }) => name)} />
            {chosen && (
              <div className="panel">
                <PriceList plan={chosen} />
              </div>
            )}
          </>
        );
      }}
    </QueryState>
  );
}
