import { Button } from "@mantine/core";
import { type ComponentType, type ReactNode, useEffect, useState } from "react";
import { Link, useLocation, useNavigate } from "react-router";

import { keptLink, PageHeader, useOptionalUser } from "@/kit";

export interface LinkProps {
  /** What followed the `#`. */
  fragment: string;
  /** Call it once the link is spent. */
  forget: () => void;
}

/** Moves a link's fragment out of the address and the history, to where it outlasts a reload and a sign-in. */
export function FromLink({ Page }: { Page: ComponentType<LinkProps> }) {
  const { pathname, hash } = useLocation();
  const navigate = useNavigate();
  const given = hash.slice(1);
  const [fragment, setFragment] = useState(given || keptLink(pathname).get());
  // A second link to the same page loads no new document.
  if (given && given !== fragment) setFragment(given);
  useEffect(() => {
    if (!given) return;
    keptLink(pathname).set(given);
    void navigate(pathname, { replace: true });
  }, [given, pathname, navigate]);
  return fragment ? <Page key={fragment} fragment={fragment} forget={keptLink(pathname).clear} /> : <IncompleteLink />;
}

export function IncompleteLink() {
  return (
    <DeadEnd title="This link is incomplete">Open it again, or copy all of it, with the part after the #.</DeadEnd>
  );
}

/** A page whose only way on is into the portal. */
export function DeadEnd({ title, children }: { title: string; children: ReactNode }) {
  return (
    <>
      <PageHeader title={title} description={children} />
      <Button component={Link} to="/" variant="default">
        {useOptionalUser() ? "Open the portal" : "Sign in"}
      </Button>
    </>
  );
}
