import { Text } from "@mantine/core";
import { Link } from "react-router";

import { Section } from "@/kit";

import { byTag, type Operation, titleOf } from "./document";
import { MethodAndPath, Prose } from "./parts";

export function OperationList({ operations, onChoose }: { operations: Operation[]; onChoose?: () => void }) {
  return byTag(operations).map(([tag, tagged]) => (
    <Section key={tag} title={titleOf(tag)}>
      <ul className="reference-list">
        {tagged.map((operation) => (
          <li key={operation.operationId}>
            <Link
              className="reference-row reference-link"
              to={`/reference/${operation.operationId}`}
              onClick={onChoose}
            >
              <MethodAndPath operation={operation} />
              <Text component="span" c="dimmed">
                <Prose text={operation.summary} />
              </Text>
            </Link>
          </li>
        ))}
      </ul>
    </Section>
  ));
}
