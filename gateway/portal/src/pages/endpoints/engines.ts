// What runs a version, and what follows from that.

import type { Schemas } from "anser";

export type Engine = Schemas["Endpoint"]["engine"];

export const ENGINES: Record<Engine, string> = {
  onnx: "ONNX Runtime",
  xgboost: "XGBoost",
  python: "Python handler",
  pytorch: "PyTorch",
  torchscript: "TorchScript",
  tensorflow: "TensorFlow",
  paddle: "PaddlePaddle",
  joblib: "joblib",
  caffe: "Caffe",
  server: "HTTP server",
  openai: "OpenAI-compatible server",
};

/** Each of its replicas is a sandbox with a log. It is neither tuned nor run in a VM. */
export const runsCode = (engine?: Engine) => engine !== undefined && engine !== "onnx" && engine !== "xgboost";

/** It takes HTTP requests, so it has no tensors and no batches. */
export const isServer = (engine?: Engine) => engine === "server" || engine === "openai";
