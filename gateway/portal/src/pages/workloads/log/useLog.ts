import { useDocumentVisibility } from "@mantine/hooks";
import type { Client } from "anser";
import { useEffect, useState } from "react";

import { useClient } from "@/kit";

import { type Excerpt, Tail } from "./tail";

/** However fast a log grows, it is drawn no more often. */
const REDRAW_MS = 200;

export type LogKind = Parameters<Client["logs"]>[0];

interface Log extends Excerpt {
  isOver: boolean;
  error?: unknown;
}

/** Follows a log until its workload ends, or its endpoint is deleted. */
export function useLog(kind: LogKind, name: string) {
  const client = useClient();
  const [log, setLog] = useState<Log>({ text: "", isCut: false, isOver: false });
  const [tries, setTries] = useState(0);
  // A browser has six connections to a host, and hidden tabs would hold them all.
  const isVisible = useDocumentVisibility() === "visible";

  useEffect(() => {
    if (!isVisible) return;
    const [tail, leaving] = [new Tail(), new AbortController()];
    let redraw: number | undefined;
    function show(isOver: boolean, error?: unknown) {
      clearTimeout(redraw);
      redraw = undefined;
      if (!leaving.signal.aborted) setLog({ ...tail.read(), isOver, error });
    }
    async function follow() {
      for await (const piece of client.logs(kind, name, { follow: true, signal: leaving.signal })) {
        tail.append(piece);
        redraw ??= window.setTimeout(() => show(false), REDRAW_MS);
      }
    }
    follow().then(
      () => show(true),
      (error: unknown) => show(true, error),
    );
    return () => leaving.abort();
  }, [client, kind, name, tries, isVisible]);

  function retry() {
    setLog({ ...log, isOver: false, error: undefined });
    setTries(tries + 1);
  }
  return { ...log, retry };
}
