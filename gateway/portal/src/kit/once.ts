// Makes a write that moves money, or starts spending it, count once. The client repeats a call under one key by itself; this is for
// when it has given up, and a person tries again, perhaps after closing the dialog or reloading the page.

import { AnserError, ConnectionError } from "anser";
import { useState } from "react";

type Send<Reply> = (header: { "Idempotency-Key": string }) => Promise<Reply>;

const MAY_BE_DONE = "No answer came, so this may have been done. It is safe to try again: it will count only once.";
const WAS_DONE =
  "An earlier attempt, whose answer was lost, did go through, so nothing was done now. Look for it, and submit again only if you want another.";

/** `purpose` names the write, such as `credit acme`. Its key is kept until the server has answered it. */
export function useOnce(purpose: string) {
  const slot = `anser.unanswered ${purpose}`;
  const [inherited] = useState(() => sessionStorage.getItem(slot));

  return async function once<Reply extends { response: Response }>(send: Send<Reply>) {
    // A page on plain HTTP has no `crypto.randomUUID`.
    const key = sessionStorage.getItem(slot) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
    sessionStorage.setItem(slot, key);
    const reply = await send({ "Idempotency-Key": key }).catch((error: unknown) => {
      const refusal = error instanceof AnserError ? error : undefined;
      if (error instanceof ConnectionError || (refusal && refusal.status > 500)) throw new Error(MAY_BE_DONE);
      const wasDone = refusal?.code === "idempotency_key_reused";
      if (wasDone || refusal?.code === "invalid_request") sessionStorage.removeItem(slot);
      throw wasDone ? new Error(WAS_DONE) : error;
    });
    sessionStorage.removeItem(slot);
    // In a new dialog the person may have meant a second one, and must not think that it was made.
    if (key === inherited && reply.response.headers.has("Idempotent-Replayed")) throw new Error(WAS_DONE);
    return reply;
  };
}
