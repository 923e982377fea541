import { Route, Routes } from "react-router";

import { NotFound } from "@/kit";

import { ModelList } from "./ModelList";
import { ModelPage } from "./ModelPage";
import { VersionPage } from "./VersionPage";

export default function Models() {
  return (
    <Routes>
      <Route index element={<ModelList />} />
      <Route path=":name" element={<ModelPage />} />
      <Route path=":name/versions/:version" element={<VersionPage />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
