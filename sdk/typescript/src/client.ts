import createClient from "openapi-fetch";

import type { Api } from "./api.js";
import { refusal } from "./errors.js";
import type { paths } from "./generated/schema.js";

export interface ClientOptions {
  url?: string | undefined;
  apiKey?: string | undefined;
  tenant?: string | undefined;
  fetch?: ((request: Request) => Promise<Response>) | undefined;
  retries?: number | undefined;
}

export class Client {
  readonly api: Api;

  constructor({ url = location.origin, apiKey, tenant, fetch: send = (request) => fetch(request) }: ClientOptions = {}) {
    this.api = createClient<paths>({
      baseUrl: url,
      fetch: async (request) => {
        if (apiKey) request.headers.set("Authorization", `Bearer ${apiKey}`);
        if (tenant && !request.url.startsWith(`${url}/api/v1/operator/`)) request.headers.set("Anser-Tenant", tenant);
        const response = await send(request);
        if (!response.ok) throw await refusal(response);
        return response;
      },
    }) as Api;
  }
}
