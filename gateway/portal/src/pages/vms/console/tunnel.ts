import type { Terminal } from "@xterm/xterm";

export type Connection = "connecting" | "connected" | "closed";

/** The server takes no message over 1 MiB, and a paste can be larger. */
const MESSAGE_BYTES = 64 * 1024;

/** Joins a terminal to a VM's serial console, and returns what parts them. */
export function connect(terminal: Terminal, tenant: string, vm: string, report: (connection: Connection) => void) {
  const url = `${location.origin.replace(/^http/, "ws")}/api/v1/vms/${encodeURIComponent(vm)}/tunnels/console`;
  const socket = new WebSocket(url, `anser.tenant.${tenant}`);
  socket.binaryType = "arraybuffer";
  socket.onopen = () => report("connected");
  socket.onclose = () => report("closed");
  socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => terminal.write(new Uint8Array(data));

  function send(bytes: Uint8Array<ArrayBuffer>) {
    if (socket.readyState !== WebSocket.OPEN) return;
    for (let at = 0; at < bytes.length; at += MESSAGE_BYTES) socket.send(bytes.subarray(at, at + MESSAGE_BYTES));
  }
  const listeners = [
    terminal.onData((text) => send(new TextEncoder().encode(text))),
    terminal.onBinary((text) => send(Uint8Array.from(text, (byte) => byte.charCodeAt(0)))),
  ];

  return () => {
    listeners.forEach((listener) => listener.dispose());
    socket.onopen = socket.onclose = socket.onmessage = null;
    socket.close();
  };
}
