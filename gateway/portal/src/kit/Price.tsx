import { Box, Text } from "@mantine/core";

import { useGet } from "./api";
import { quote, type Use } from "./quote";
import { useMoney } from "./session";
import { QueryState } from "./states";

/** The price of what a form is about to start. Give it the defaults too, for fields that are left empty. */
export function Price(use: Use) {
  const money = useMoney();
  const prices = useGet("/api/v1/prices");
  return (
    <Box className="panel" bg="var(--surface)" p="sm" role="group" aria-label="Price" aria-live="polite">
      <QueryState query={prices}>
        {(plan) => {
          const { lines, notes } = quote(plan, use);
          return (
            <>
              {lines.map(({ amount, per, exact }) => (
                <Text key={per}>
                  <Text span fw={600} size="lg">
                    {money(amount, { exact })}
                  </Text>{" "}
                  {per}
                </Text>
              ))}
              <Text size="xs" c="dimmed">
                {[`On the plan ${plan.name}, before tax.`, ...notes].join(" ")}
              </Text>
            </>
          );
        }}
      </QueryState>
    </Box>
  );
}
