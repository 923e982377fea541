import { SimpleGrid } from "@mantine/core";

import { PageHeader, useUser } from "@/kit";

import { Password } from "./Password";
import { Profile } from "./Profile";
import { SignIns } from "./SignIns";
import { Tenants } from "./Tenants";

export default function Account() {
  return (
    <>
      <PageHeader title="Your account" description={useUser().email} />
      <SimpleGrid cols={{ base: 1, sm: 2 }} spacing="lg">
        <Profile />
        <Password />
      </SimpleGrid>
      <Tenants />
      <SignIns />
    </>
  );
}
