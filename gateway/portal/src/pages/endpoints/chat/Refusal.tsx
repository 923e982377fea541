import { Text } from "@mantine/core";
import { AnserError } from "anser";

import { ErrorNotice, formatDuration, messageOf, Notice, TextLink, useCan, useTenant } from "@/kit";

/** Why a message got no reply, and what can be done about it. */
export function Refusal({ error }: { error: unknown }) {
  const { to } = useTenant();
  const canPay = useCan()("billing");
  if (!(error instanceof AnserError) || ![402, 429].includes(error.status)) return <ErrorNotice error={error} />;
  if (error.status === 402) {
    return (
      <Notice tone="bad" title="This cannot be paid for">
        <Text>{messageOf(error)}</Text>
        {canPay && <TextLink to={to("billing")}>See your credit and caps</TextLink>}
      </Notice>
    );
  }
  return (
    <Notice tone="bad" title="A limit has been reached">
      <Text>{messageOf(error)}</Text>
      <Text>Nothing was billed. Try again {error.retryAfter ? `in ${formatDuration(error.retryAfter)}` : "soon"}.</Text>
    </Notice>
  );
}
