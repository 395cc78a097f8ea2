import { replaceAddress } from "../lib/route";
import { get, identity, post, remove, saveKey } from "./client";
import type { Identity } from "./types";

export type Credential = { token: string } | { code: string };

export async function refreshIdentity(): Promise<void> {
  const found = await get<Identity>("sign-in");

  if (JSON.stringify(found) !== JSON.stringify(identity.value)) identity.set(found);
}

export async function signIn(credential: Credential): Promise<void> {
  saveKey((await post<{ key: string }>("sign-in", credential)).key);
  await refreshIdentity();
}

export async function signOut(): Promise<void> {
  await remove("sign-in");
  saveKey(null);
  identity.set(null);
}

/** Takes #code=, #token= or ?token= out of the address, and so out of the history. */
export function takeLinkCredential(): Credential | null {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const code = fragment.get("code");
  const token = fragment.get("token") ?? new URLSearchParams(location.search).get("token");
  const credential = code ? { code } : token ? { token } : null;

  if (credential) replaceAddress(location.hash.startsWith("#/") ? location.hash : "#/");
  return credential;
}
