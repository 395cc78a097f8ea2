import { readSaved, save } from "../lib/saved";
import { Store } from "../lib/store";
import type { Identity } from "./types";

// Requests to /v1. Each carries the key that makes the sign-in's cookie count.

const READ_TIMEOUT_MS = 60_000;

/** Who is signed in: null for nobody, and undefined until that is known. */
export const identity = new Store<Identity | null | undefined>(undefined);

/** Whether the latest request reached the gateway. */
export const isReachable = new Store(true);

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The gateway was not reached, so the request may be worth repeating. */
export class Unreachable extends Error {
  constructor() {
    super("the gateway does not answer");
  }
}

export const isMissing = (error: unknown) => error instanceof ApiError && error.status === 404;
export const saveKey = (key: string | null) => save("key", key);

export type Query = Record<string, string | number | boolean | null | undefined>;

interface Options {
  query?: Query;
  json?: unknown;
  body?: Blob;
  headers?: Record<string, string>;
}

function address(path: string, query: Query = {}): URL {
  const url = new URL(`v1/${path}`, location.href);

  for (const [name, value] of Object.entries(query)) {
    if (value != null) url.searchParams.set(name, String(value));
  }
  return url;
}

/** For downloads, WebSockets and event streams, which can set no header. */
export function keyedAddress(path: string, query: Query = {}): string {
  return address(path, { ...query, console_key: readSaved("key") }).href;
}

function lost(): never {
  isReachable.set(false);
  throw new Unreachable();
}

export async function request(method: string, path: string, options: Options = {}) {
  const key = readSaved("key");
  const response = await fetch(address(path, options.query), {
    method,
    headers: { ...(key && { "Cellblock-Console-Key": key }), ...options.headers },
    body: options.json === undefined ? options.body : JSON.stringify(options.json),
    cache: "no-store",
    signal: method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : null,
  }).catch(lost);

  if (response.ok) {
    isReachable.set(true);
    return response;
  }

  // A proxy in front answers in its own words while the gateway is away.
  const problem = await response.json().catch(() => null);
  if (!problem?.reason && response.status >= 500) lost();
  isReachable.set(true);
  if (response.status === 401 && key === readSaved("key")) identity.set(null);
  throw new ApiError(response.status, problem?.message ?? `the answer was ${response.status}`);
}

export async function call<T>(method: string, path: string, options?: Options): Promise<T> {
  const response = await request(method, path, options);
  const reply = response.status === 204 ? undefined : await response.json().catch(lost);

  // A slow answer has its status before it can fail.
  if (reply?.reason && reply.message) throw new ApiError(500, reply.message);
  return reply;
}

export const get = <T>(path: string, query?: Query) => call<T>("GET", path, { query });
export const post = <T>(path: string, json: unknown = {}) => call<T>("POST", path, { json });
export const put = <T>(path: string, json: unknown, query?: Query) =>
  call<T>("PUT", path, { json, query });
export const remove = (path: string, query?: Query) => call<void>("DELETE", path, { query });

export interface Listed<T> {
  items: T[];
  silentNodes: string[];
  isCut: boolean;
}

/** The pages of a list whose items are in `member`, up to about `most` items. */
export async function getAll<T>(path: string, member: string, query: Query = {}, most = Infinity) {
  const listed: Listed<T> = { items: [], silentNodes: [], isCut: false };
  let after: string | null = null;

  do {
    const page: Record<string, unknown> = await get(path, {
      ...query,
      limit: Math.min(most, 1000),
      after,
    });

    listed.items.push(...(page[member] as T[]));
    listed.silentNodes = [...new Set(listed.silentNodes.concat((page.silent_nodes as []) ?? []))];
    after = (page.next as string | undefined) ?? null;
  } while (after && listed.items.length < most);
  return { ...listed, isCut: after !== null };
}

/** Repeats the request through a restart of the gateway. It takes effect once. */
export async function postOnce<T>(path: string, json: unknown): Promise<T> {
  const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const deadline = Date.now() + READ_TIMEOUT_MS;

  for (;;) {
    try {
      return await call<T>("POST", path, { json, headers });
    } catch (error) {
      if (!(error instanceof Unreachable) || Date.now() > deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
  }
}
