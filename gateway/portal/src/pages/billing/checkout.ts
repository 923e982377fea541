import { useClient, useTenant } from "@/kit";

/** Stripe is given the address to return to before the payment has an id, so this tab remembers it. */
const storageKey = (tenant: string) => `anser.checkout.${tenant}`;

export const lastCheckout = (tenant: string) => sessionStorage.getItem(storageKey(tenant));

/** Leaves for Stripe's page, which returns to the billing page. Without an amount it only saves a card. */
export function useCheckout() {
  const { api } = useClient();
  const { name, to } = useTenant();
  return async (amount?: string) => {
    const return_url = `${location.origin}${to("billing")}${amount ? "?after=checkout" : ""}`;
    const { data } = await api.POST("/api/v1/checkouts", { body: { amount, return_url } });
    sessionStorage.setItem(storageKey(name), data.payment);
    location.assign(data.url);
  };
}
