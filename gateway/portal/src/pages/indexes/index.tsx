import { Route, Routes } from "react-router";

import { NotFound } from "@/kit";

import { IndexList } from "./IndexList";
import { IndexPage } from "./IndexPage";

export default function Indexes() {
  return (
    <Routes>
      <Route index element={<IndexList />} />
      <Route path=":name" element={<IndexPage />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
