const TOKEN = "hoped-token";

export class Refused extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

/** Paths are relative, so that the page works behind a proxy that adds a prefix. */
export async function ask(path, parameters = {}, body = undefined) {
  const response = await fetch(`v1/${path}?${new URLSearchParams(parameters)}`, {
    method: body ? "POST" : "GET",
    body: JSON.stringify(body),
    headers: hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {},
    signal: AbortSignal.timeout(15000),
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({ detail: `the server answered ${response.status}` }));
  throw new Refused(response.status, problem.detail);
}
