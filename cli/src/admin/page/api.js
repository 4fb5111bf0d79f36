// Talks to the admin API, and keeps the token of a sign-in.

const TOKEN = "callward-token";

export class ApiError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Says `signed-out` when the token is gone, and `changed` when views are out of date. */
export const news = new EventTarget();

export const isSignedIn = () => localStorage.getItem(TOKEN) !== null;

/** @param {string} method @param {string} path @param {string} authorization @param {unknown} [body] */
async function send(method, path, authorization, body) {
  const response = await fetch(`../api/admin/${path}`, {
    method,
    headers: { authorization, "callward-page": "1", "content-type": "application/json" },
    body: body === undefined ? null : JSON.stringify(body),
  }).catch(() => Promise.reject(new ApiError(0, "Callward cannot be reached.")));
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const detail = String(answer.detail ?? `Callward answered with status ${response.status}`);
  throw new ApiError(response.status, `${detail.charAt(0).toUpperCase()}${detail.slice(1)}`);
}

/** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export async function api(method, path, body) {
  try {
    return await send(method, path, `Bearer ${localStorage.getItem(TOKEN)}`, body);
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) forget();
    throw error;
  } finally {
    if (method !== "GET") news.dispatchEvent(new Event("changed"));
  }
}

/** @param {string} name */
export const servicePath = (name) => `services/${encodeURIComponent(name)}`;

/** @param {string} password */
export async function signIn(password) {
  const pair = String.fromCharCode(...new TextEncoder().encode(`admin:${password.trim()}`));
  localStorage.setItem(TOKEN, (await send("POST", "session", `Basic ${btoa(pair)}`)).token);
}

export const signOut = () => api("DELETE", "session").finally(forget);

function forget() {
  localStorage.removeItem(TOKEN);
  news.dispatchEvent(new Event("signed-out"));
}
