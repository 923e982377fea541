import { Route, Routes } from "react-router";

import { NotFound } from "@/kit";

import { BatchPage } from "./BatchPage";
import { EndpointList } from "./EndpointList";
import { EndpointPage } from "./EndpointPage";

export default function Endpoints() {
  return (
    <Routes>
      <Route index element={<EndpointList />} />
      <Route path=":name" element={<EndpointPage />} />
      <Route path=":name/batch" element={<BatchPage />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
