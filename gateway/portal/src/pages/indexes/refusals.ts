import { AnserError } from "anser";

import { FieldError, messageOf } from "@/kit";

const PREAMBLE = /^(vectors\[0\](, with the id "([^"\\]|\\.)*")?: )?((its|the) vector is refused: )?/;

/** A form has one vector, so its refusal need not say which. */
export function withoutPosition(error: unknown): never {
  if (!(error instanceof AnserError) || !error.field) throw error;
  throw new FieldError(error.field.replace("vectors[0].", ""), messageOf(error.message.replace(PREAMBLE, "")));
}
