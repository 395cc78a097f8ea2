// Settings in localStorage, which a browser may refuse. Gateways under two paths of one origin
// each have their own.

const refused = new Map<string, string | null>();
const fullName = (name: string) => `cellblock:${location.pathname}:${name}`;

export function readSaved(name: string): string | null {
  try {
    return refused.get(name) ?? localStorage.getItem(fullName(name));
  } catch {
    return null;
  }
}

export function save(name: string, value: string | null): void {
  refused.delete(name);
  try {
    if (value === null) localStorage.removeItem(fullName(name));
    else localStorage.setItem(fullName(name), value);
  } catch {
    refused.set(name, value);
  }
}
