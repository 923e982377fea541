import { Route, Routes } from "react-router";

import { NotFound, QueryState, useGet } from "@/kit";

import { LaunchPage } from "../workloads/form/LaunchPage";
import { TrainForm } from "./TrainForm";

function TrainPage() {
  const recipes = useGet("/api/v1/recipes");
  return (
    <LaunchPage area="jobs" label="Jobs" title="Train a model">
      {(catalog) => (
        <QueryState query={recipes}>{({ items }) => <TrainForm catalog={catalog} recipes={items} />}</QueryState>
      )}
    </LaunchPage>
  );
}

export default function Train() {
  return (
    <Routes>
      <Route index element={<TrainPage />} />
      <Route path="*" element={<NotFound />} />
    </Routes>
  );
}
