import { readSaved, save } from "./saved";
import { Store } from "./store";

export type Scheme = "light" | "dark";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const preferred = (): Scheme => (prefersDark.matches ? "dark" : "light");

export const scheme = new Store<Scheme>("light");

function apply(): void {
  const chosen = readSaved("scheme");
  const next = chosen === "light" || chosen === "dark" ? chosen : preferred();

  document.documentElement.dataset.scheme = next;
  scheme.set(next);
}

/** A return to the system's scheme follows the system again. */
export function switchScheme(): void {
  const next = scheme.value === "dark" ? "light" : "dark";

  save("scheme", next === preferred() ? null : next);
  apply();
}

prefersDark.addEventListener("change", apply);
apply();
