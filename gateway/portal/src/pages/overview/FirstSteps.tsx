import { Button, Group, SimpleGrid, Text } from "@mantine/core";
import { useLocalStorage } from "@mantine/hooks";
import { Circle, CircleCheck } from "lucide-react";
import { useEffect } from "react";

import { Section, TextLink, useCan, useLoad, useTenant, useUser } from "@/kit";

import { loadSteps, type Step } from "./steps";

/** Once it is finished or hidden, it stays away in this browser. The rest of the page reports a failure to load. */
export function FirstSteps() {
  const { name, role, suspended } = useTenant();
  const can = useCan();
  const key = `anser.first-steps.${useUser().email}.${name}`;
  const [hidden, setHidden] = useLocalStorage({ key, defaultValue: false, getInitialValueInEffect: false });
  const { data: steps = [] } = useLoad(["first steps", role], (client, signal) => loadSteps(client, can, signal), {
    poll: 5000,
    enabled: !hidden && !suspended,
  });
  const left = steps.filter(({ done }) => !done).length;
  const finished = steps.length > 0 && left === 0;
  useEffect(() => {
    if (finished) setHidden(true);
  }, [finished, setHidden]);

  if (hidden || suspended || left === 0) return null;
  const hide = (
    <Button variant="default" size="compact-sm" onClick={() => setHidden(true)}>
      Hide
    </Button>
  );
  return (
    <Section panel title="First steps" description={`${steps.length - left} of ${steps.length} done`} actions={hide}>
      <SimpleGrid component="ol" cols={{ base: 1, sm: Math.min(steps.length, 2), lg: steps.length }} m={0} p={0}>
        {steps.map((step) => (
          <StepItem key={step.title} step={step} />
        ))}
      </SimpleGrid>
    </Section>
  );
}

function StepItem({ step: { title, why, path, done } }: { step: Step }) {
  const { to } = useTenant();
  const Icon = done ? CircleCheck : Circle;
  return (
    <Group component="li" gap="xs" wrap="nowrap" align="flex-start">
      <Icon
        role="img"
        aria-label={done ? "Done" : "To do"}
        size={20}
        color={done ? "var(--good)" : "var(--mantine-color-dimmed)"}
        style={{ flex: "none" }}
      />
      <div>
        <Text component="div" fw={500}>
          {done ? title : <TextLink to={to(path)}>{title}</TextLink>}
        </Text>
        <Text size="xs" c="dimmed">
          {why}
        </Text>
      </div>
    </Group>
  );
}
