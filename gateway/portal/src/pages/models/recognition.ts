// Which engine the server will choose for some files. The form asks for what that engine needs; the server decides.

import type { Engine } from "../endpoints/engines";

/** The first that a path matches. */
const SIGNS: [RegExp, Engine][] = [
  [/^handler\.py$/i, "python"],
  [/\.onnx$/i, "onnx"],
  [/\.ubj$/i, "xgboost"],
  [/\.pt2$/i, "pytorch"],
  [/(^|\/)saved_model\.pb$/, "tensorflow"],
  [/\.(pdiparams|pdmodel)$/i, "paddle"],
  [/\.caffemodel$/i, "caffe"],
  [/\.(joblib|pkl|pickle)$/i, "joblib"],
  [/\.(pt|pth|ts|torchscript)$/i, "torchscript"],
  [/\.gguf$/i, "openai"],
  [/^model\.json$/i, "xgboost"],
];

/** The file that tells, and its engine. */
export function recognise(paths: string[]): { path: string; engine: Engine } | undefined {
  for (const [sign, engine] of SIGNS) {
    const path = paths.find((it) => sign.test(it));
    if (path) return { path, engine };
  }
  const [path, ...others] = paths;
  return path && others.length === 0 ? { path, engine: /\.json$/i.test(path) ? "xgboost" : "onnx" } : undefined;
}

/** These frameworks keep a model in two files, and a browser cannot fetch the one beside that which was chosen. */
export function missingPartner(paths: string[]): string | undefined {
  const lacks = (extension: RegExp) => !paths.some((path) => extension.test(path));
  switch (recognise(paths)?.engine) {
    case "caffe":
      return lacks(/\.prototxt$/i) ? "Choose its .prototxt along with it." : undefined;
    case "paddle":
      return lacks(/\.pdiparams$/i) || lacks(/\.(json|pdmodel)$/i)
        ? "Choose both the .pdiparams and its .json or .pdmodel."
        : undefined;
    default:
      return undefined;
  }
}
