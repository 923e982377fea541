import { AnserError } from "anser";

import { FieldError, messageOf } from "@/kit";

/** A form has one vector, so there is no need to say which. */
const PREAMBLE = /^(vectors\[0\](, with the id "([^"\\]|\\.)*")?: )?((its|the) vector is refused: )?/;

/** By how a message starts, as the rest may quote the user's own text. */
const SUBJECTS: [field: string, start: RegExp][] = [
  ["id", /^its id /],
  ["vector", /^(it has|it is|its value) /],
  ["metadata", /^the metadata/],
  ["text", /^the (text|(embeddings )?endpoint) /],
  ["filter", /^(a|the|in the) filter\b|^.{0,80} is no operator here/s],
  ["min_replicas", /^the min_replicas /],
];

/** Puts a refusal by its field, where the server names none. */
export function blameField(error: unknown): never {
  if (!(error instanceof AnserError) || error.status >= 500) throw error;
  const reason = error.message.replace(PREAMBLE, "");
  const [field] = SUBJECTS.find(([, start]) => start.test(reason)) ?? [];
  throw field ? new FieldError(field, messageOf(reason.replace(/^the min_replicas/, "the fewest replicas"))) : error;
}
