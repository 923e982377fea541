/** The server refused a call. */
export class AnserError extends Error {
  override readonly name = "AnserError";
  readonly status: number;
  readonly code: string;
  readonly field: string | undefined;

  constructor(status: number, code: string, message: string, field?: string) {
    super(message);
    this.status = status;
    this.code = code;
    this.field = field;
  }
}

export async function refusal(response: Response): Promise<AnserError> {
  const body = (await response.json().catch(() => ({}))) as Record<string, string | undefined>;
  const message = body.detail ?? body.error ?? `HTTP ${response.status}`;
  return new AnserError(response.status, body.code ?? "unknown", message, body.field ?? undefined);
}
