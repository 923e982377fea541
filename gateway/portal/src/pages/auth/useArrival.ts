import { useNavigate } from "react-router";

import { useSession } from "@/kit";

/** Goes into the portal, once a call has changed who is signed in or where they belong. */
export function useArrival() {
  const [session, navigate] = [useSession(), useNavigate()];
  return async (path = "/") => {
    await session.refresh();
    await navigate(path, { replace: true });
  };
}
