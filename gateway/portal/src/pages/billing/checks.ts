import { AnserError } from "anser";

import { FieldError, messageOf } from "@/kit";

import { isPositive } from "./account";

export const aboveZero = (amount: string) => (isPositive(amount) ? undefined : "Enter more than 0.");

/** For a call that only one field can have made invalid, where the server's words do not name it. */
export async function blaming<T>(field: string, call: Promise<T>, code = "invalid_request"): Promise<T> {
  try {
    return await call;
  } catch (error) {
    throw error instanceof AnserError && error.code === code ? new FieldError(field, messageOf(error)) : error;
  }
}
