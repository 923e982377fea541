import { Route, Routes } from "react-router";

import { NotFound } from "@/kit";

import { EndpointList } from "./EndpointList";
import { EndpointPage } from "./EndpointPage";

export default function Endpoints() {
  return (
    <Routes>
      <Route index element={<EndpointList />} />
      <Route path=":name" element={<EndpointPage />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
