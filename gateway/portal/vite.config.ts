import { fileURLToPath } from "node:url";

import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  plugins: [react()],
  // The server replaces this word with the nonce of its content security policy.
  html: { cspNonce: "CSP_NONCE" },
  resolve: {
    alias: {
      "anser/src": here("../../sdk/typescript/src"),
      anser: here("../../sdk/typescript/src/index.ts"),
      "@": here("src"),
    },
    // The SDK's folder may have no node_modules.
    dedupe: ["openapi-fetch"],
  },
  // With these, the build reads no tsconfig.json of the SDK's.
  esbuild: { tsconfigRaw: JSON.stringify({ compilerOptions: { jsx: "react-jsx", useDefineForClassFields: true } }) },
  build: { assetsInlineLimit: 0, reportCompressedSize: false, chunkSizeWarningLimit: 700 },
});
