import { Component, type ReactNode, Suspense } from "react";

import { Failed, Loading } from "@/kit/states";

/** Catches a page that crashes, or whose code a newer server no longer has. */
export class Boundary extends Component<{ children: ReactNode }, { error?: unknown }> {
  state: { error?: unknown } = {};

  static getDerivedStateFromError(error: unknown) {
    return { error };
  }

  render() {
    if (this.state.error) return <Failed error={this.state.error} retry={() => location.reload()} />;
    return <Suspense fallback={<Loading />}>{this.props.children}</Suspense>;
  }
}
