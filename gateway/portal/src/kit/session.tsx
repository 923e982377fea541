import { QueryClient, useQuery } from "@tanstack/react-query";
import { AnserError, Client, type Schemas } from "anser";
import { createContext, type ReactNode, use } from "react";

import { formatMoney } from "./format";
import { Failed, Loading } from "./states";

type User = Schemas["User"];

export const isSignedOut = (error: unknown) => error instanceof AnserError && error.status === 401;

const { api } = new Client({ url: location.origin });
const cache = new QueryClient({ defaultOptions: { queries: { retry: false } } });
const SessionContext = createContext<{ server: Schemas["ServerInfo"]; user: User | null } | null>(null);

async function fetchUser() {
  try {
    return (await api.GET("/api/v1/user")).data;
  } catch (error) {
    if (isSignedOut(error)) return null;
    throw error;
  }
}

const session = {
  /** Asks the server who is signed in. Await it after signing in, or changing the user or their tenants. */
  async refresh() {
    await cache.invalidateQueries({ queryKey: ["user"] });
    // React hears of it in the next task, and a navigation before that would find the old user.
    await new Promise((done) => setTimeout(done));
  },
  /** Loads a new document, so that nothing of the user stays in memory. */
  async signOut(nextPage = "/sign-in") {
    try {
      await api.DELETE("/api/v1/user/sign-ins/{id}", { params: { path: { id: "current" } } });
    } catch (error) {
      if (!isSignedOut(error)) throw error;
    }
    location.assign(nextPage);
  },
};

export function SessionProvider({ children }: { children: ReactNode }) {
  const fetchServer = async () => (await api.GET("/api/v1/server")).data;
  const server = useQuery({ queryKey: ["server"], queryFn: fetchServer, staleTime: Infinity }, cache);
  const user = useQuery({ queryKey: ["user"], queryFn: fetchUser }, cache);
  if (server.data && user.data !== undefined) {
    return <SessionContext value={{ server: server.data, user: user.data }}>{children}</SessionContext>;
  }
  const error = server.error ?? user.error;
  return (
    <main className="content">
      {error ? <Failed error={error} retry={() => cache.refetchQueries()} /> : <Loading />}
    </main>
  );
}

function useLoaded() {
  const loaded = use(SessionContext);
  if (!loaded) throw new Error("there is no SessionProvider");
  return loaded;
}

export const useSession = () => session;
export const useServerInfo = () => useLoaded().server;
export const useOptionalUser = () => useLoaded().user;

/** For pages that only a signed-in user reaches. */
export function useUser(): User {
  const user = useOptionalUser();
  if (!user) throw new Error("nobody is signed in");
  return user;
}

/** `formatMoney` in the server's currency. */
export function useMoney() {
  const { currency } = useServerInfo();
  return (amount: string, options?: { exact?: boolean }) => formatMoney(amount, currency, options);
}
