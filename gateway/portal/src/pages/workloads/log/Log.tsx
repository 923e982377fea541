import { Box, Button, Text } from "@mantine/core";
import { ArrowDown } from "lucide-react";
import { type UIEvent, useLayoutEffect, useRef, useState } from "react";

import { DownloadButton, Failed, isMissing, Section, useClient } from "@/kit";

import "../workloads.css";
import { type LogKind, useLog } from "./useLog";

/** Scroll positions have fractions. */
const SLACK_PX = 8;

/** It follows the end. Once scrolled up it holds still, as dropping old lines would move what is being read. */
function Lines({ text, label, placeholder }: { text: string; label: string; placeholder: string }) {
  const pane = useRef<HTMLPreElement>(null);
  const lastTop = useRef(0);
  const [held, hold] = useState<string>();

  useLayoutEffect(() => {
    const element = pane.current;
    if (!element || held !== undefined) return;
    function toEnd(it: Element) {
      it.scrollTop = it.scrollHeight;
      lastTop.current = it.scrollTop;
    }
    toEnd(element);
    const resizes = new ResizeObserver(() => toEnd(element));
    resizes.observe(element);
    return () => resizes.disconnect();
  }, [text, held]);

  function onScroll({ currentTarget: { scrollTop, scrollHeight, clientHeight } }: UIEvent) {
    if (scrollHeight - scrollTop - clientHeight <= SLACK_PX) hold(undefined);
    else if (scrollTop < lastTop.current) hold(held ?? text);
  }

  return (
    <Box pos="relative">
      {/* A screen reader would otherwise read out every line as it comes. */}
      <pre
        ref={pane}
        className="log mono"
        role="log"
        aria-live="off"
        aria-label={label}
        tabIndex={0}
        onScroll={onScroll}
      >
        {(held ?? text) || (
          <Text span c="dimmed" ff="text">
            {placeholder}
          </Text>
        )}
      </pre>
      {held !== undefined && (
        <Button
          size="xs"
          pos="absolute"
          right={24}
          bottom={12}
          leftSection={<ArrowDown size={14} />}
          onClick={() => hold(undefined)}
        >
          {held === text ? "Go to the end" : "Show new lines"}
        </Button>
      )}
    </Box>
  );
}

interface Props {
  kind: LogKind;
  name: string;
  title?: string;
  description?: string;
}

/** It ends with its workload: give it a new `key` when that starts again. */
export function Log({ kind, name, title = "Log", description }: Props) {
  const client = useClient();
  const { text, isCut, isOver, error, retry } = useLog(kind, name);
  async function load() {
    const pieces: string[] = [];
    for await (const piece of client.logs(kind, name)) pieces.push(piece);
    return { data: new Blob(pieces, { type: "text/plain" }) };
  }
  const download = (
    <DownloadButton size="xs" fileName={`${name}.log`} load={load}>
      Download log
    </DownloadButton>
  );
  // An environment without packages has no build.
  const hasFailed = error !== undefined && !isMissing(error);
  return (
    <Section
      title={title}
      description={isCut ? "This is its end. The download has all of it." : description}
      actions={text && download}
    >
      {hasFailed && <Failed error={error} retry={retry} />}
      {(text || !hasFailed) && (
        <Lines
          text={text}
          label={title}
          placeholder={isOver ? "Nothing was printed." : "Nothing has been printed yet."}
        />
      )}
    </Section>
  );
}
