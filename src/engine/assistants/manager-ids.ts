export const PRODUCT_MANAGER = "product-manager-internal";
export const OS_MANAGER = "os-manager-internal";

/** No agent, graph or assistant may take one of these, whether or not Company is on. */
export const MANAGER_IDS: readonly string[] = [PRODUCT_MANAGER, OS_MANAGER];

export function isManagerId(name: string): boolean {
  return MANAGER_IDS.includes(name.trim().toLowerCase());
}
