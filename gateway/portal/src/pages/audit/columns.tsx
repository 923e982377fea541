import type { Schemas } from "anser";

import { Actor, type Column, Time } from "@/kit";

export const columns: Column<Schemas["AuditEvent"]>[] = [
  { header: "Action", cell: ({ action }) => <span className="mono">{action}</span> },
  { header: "Subject", cell: ({ subject }) => subject },
  { header: "Detail", cell: ({ detail }) => detail },
  { header: "By", cell: ({ actor }) => <Actor label={actor} /> },
  { header: "Time", cell: ({ time }) => <Time value={time} absolute /> },
];
