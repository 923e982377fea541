// Only compiled: each line fails if a type has become wrong or vague.

import { Client, type Schemas } from "anser";

const client = new Client();

export const endpoints: AsyncIterable<Schemas["Endpoint"]> = client.list("/api/v1/endpoints");
export const balance: Schemas["Balance"] = (await client.api.GET("/api/v1/balance")).data;
// Fields that have defaults can be left out.
await client.api.POST("/api/v1/jobs", { body: { command: ["true"], setup: {} } });

const { y } = await client.infer("m", { x: { data: ["text"], shape: [1] } }, { outputs: ["y"] });
export const integers: BigInt64Array | undefined = y.datatype === "INT64" ? y.data : undefined;

// @ts-expect-error: the items are not of any type
export const numbers: AsyncIterable<number> = client.list("/api/v1/endpoints");
// @ts-expect-error: it is not a list
client.list("/api/v1/balance");
// @ts-expect-error: the path needs a name
client.list("/api/v1/models/{name}/versions");
// @ts-expect-error: there is no such route
await client.api.GET("/api/v1/absent");
// @ts-expect-error: there is no such option
await client.deploy("m", "m.onnx", { replicas: 2 });
// @ts-expect-error: plain numbers have no datatype
await client.infer("m", { x: { data: [1], shape: [1] } });
