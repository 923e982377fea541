function remembered(storage: Storage, key: string) {
  return {
    get: () => storage.getItem(key),
    set: (value: string) => storage.setItem(key, value),
    clear: () => storage.removeItem(key),
  };
}

export const lastTenant = remembered(localStorage, "anser.tenant");

/** Where `/` leads, once, after signing in. It outlasts a trip to the provider of single sign-on. */
export const returnPath = remembered(sessionStorage, "anser.return");

/** What followed the `#` in the link to a page, until it is spent or the tab is closed. */
export const keptLink = (page: string) => remembered(sessionStorage, `anser.link:${page}`);
