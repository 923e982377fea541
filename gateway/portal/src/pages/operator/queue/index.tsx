export { NotFound as default } from "@/kit";
