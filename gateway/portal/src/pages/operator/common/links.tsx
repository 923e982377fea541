import { TextLink } from "@/kit";

export const TenantLink = ({ name }: { name: string }) => <TextLink to={`/operator/tenants/${name}`}>{name}</TextLink>;
export const PlanLink = ({ name }: { name: string }) => <TextLink to={`/operator/plans/${name}`}>{name}</TextLink>;
export const HostLink = ({ name }: { name: string }) => <TextLink to={`/operator/hosts/${name}`}>{name}</TextLink>;
