import { SimpleGrid } from "@mantine/core";
import { useSearchParams } from "react-router";

import { Notice, PageHeader, useUser } from "@/kit";

import { Password } from "./Password";
import { Profile } from "./Profile";
import { SignIns } from "./SignIns";
import { Tenants } from "./Tenants";

export default function Account() {
  const isTakenOver = useSearchParams()[0].has("taken-over");
  return (
    <>
      <PageHeader title="Your account" description={useUser().email} />
      {isTakenOver && (
        <Notice tone="warning" title="Your address had an account already">
          Its password no longer works. If you did not make that account, put nothing into the tenants below, as someone
          else may hold their keys, and tell the operator.
        </Notice>
      )}
      <SimpleGrid cols={{ base: 1, sm: 2 }} spacing="lg">
        <Profile />
        <Password />
      </SimpleGrid>
      <Tenants />
      <SignIns />
    </>
  );
}
