import "@xterm/xterm/css/xterm.css";

import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";

import { nonce } from "@/kit";

export const BACKGROUND = "#101216";

/** The content security policy wants a nonce on xterm's style sheets, and its 24-bit colours set through the CSSOM. */
function createElement(tag: string): HTMLElement {
  const element = Document.prototype.createElement.call(document, tag);
  if (tag === "style") element.nonce = nonce;
  if (tag === "span") element.setAttribute = setAttribute;
  return element;
}

function setAttribute(this: HTMLElement, name: string, value: string) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

/** A terminal that keeps filling `parent` until it is closed. */
export function openTerminal(parent: HTMLElement) {
  const fontFamily = getComputedStyle(parent).fontFamily;
  const terminal = new Terminal({ fontFamily, fontSize: 13, theme: { background: BACKGROUND } });
  const fitter = new FitAddon();
  terminal.loadAddon(fitter);
  // xterm 6.0 makes its rows and its scroll bar's style sheet with the real document, whatever its `documentOverride`.
  Object.assign(document, { createElement });
  terminal.open(parent);
  // Tab belongs to the guest, so the keyboard needs another way out.
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => !(key === "Tab" && shiftKey));
  const resizes = new ResizeObserver(() => fitter.fit());
  resizes.observe(parent);
  function close() {
    resizes.disconnect();
    terminal.dispose();
    Reflect.deleteProperty(document, "createElement");
  }
  return { terminal, close };
}
