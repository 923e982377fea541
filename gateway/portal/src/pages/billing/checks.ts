import { AnserError } from "anser";

import { FieldError, messageOf } from "@/kit";

/** For a call that only one field can have made invalid, where the server's words do not name it. */
export async function blaming<T>(field: string, call: Promise<T>, code = "invalid_request"): Promise<T> {
  try {
    return await call;
  } catch (error) {
    throw error instanceof AnserError && error.code === code ? new FieldError(field, messageOf(error)) : error;
  }
}
