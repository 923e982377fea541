import { useEffect, useState } from "react";
import { Navigate, Outlet, Route, Routes, useLocation } from "react-router";

import { ApiProvider } from "@/kit/api";
import { NotFound } from "@/kit/page";
import { lastTenant, returnPath } from "@/kit/remembered";
import { SessionProvider, useOptionalUser, useUser } from "@/kit/session";

import { Boundary } from "./Boundary";
import { Doorway, PublicFrame } from "./frames";
import { accountAreas, doorways, operatorAreas, Reference, signedInDoorways } from "./routes";
import { Shell } from "./Shell";
import { TenantShell } from "./TenantShell";

export function App() {
  return (
    <Boundary>
      <SessionProvider>
        <Pages />
      </SessionProvider>
    </Boundary>
  );
}

function Pages() {
  const user = useOptionalUser();
  const { pathname } = useLocation();
  useEffect(() => {
    window.scrollTo(0, 0);
  }, [pathname]);
  const routes = (pages: typeof doorways) =>
    pages.map(({ path, Page }) => <Route key={path} path={path} element={<Page />} />);
  return (
    <ApiProvider>
      <Routes>
        <Route element={<Doorway />}>{routes(doorways)}</Route>
        <Route element={<PublicFrame />}>
          <Route path="reference/*" element={<Reference />} />
          <Route path="*" element={<NotFound />} />
        </Route>
        <Route element={user ? <Outlet key={user.email} /> : <ToSignIn />}>
          <Route index element={<Home />} />
          <Route element={<Doorway />}>{routes(signedInDoorways)}</Route>
          <Route path="t/:tenant/*" element={<TenantShell />} />
          <Route path="account/*" element={<Shell root="/account" place="Your account" areas={accountAreas} />} />
          {user?.operator !== false && (
            <Route path="operator/*" element={<Shell root="/operator" place="Operator" areas={operatorAreas} />} />
          )}
        </Route>
      </Routes>
    </ApiProvider>
  );
}

function ToSignIn() {
  const { pathname, search, hash } = useLocation();
  useEffect(() => {
    if (pathname !== "/") returnPath.set(pathname + search + hash);
  }, [pathname, search, hash]);
  return <Navigate to="/sign-in" replace />;
}

/** Every way of signing in ends here, single sign-on too. */
function Home() {
  const { tenants, operator } = useUser();
  const tenant = tenants.find(({ name }) => name === lastTenant.get()) ?? tenants[0];
  const usual = tenant ? `/t/${tenant.name}` : operator ? "/operator" : "/welcome";
  const [wanted] = useState(returnPath.get);
  useEffect(() => returnPath.clear(), []);
  return <Navigate to={wanted ?? usual} replace />;
}
