// What the page and an output's frame say to each other.

export type Content =
  | { kind: "html" | "markdown" | "latex"; text: string }
  | { kind: "plotly" | "vega" | "vega-lite"; figure: unknown };

export interface Order {
  content: Content;
  scheme: "light" | "dark";
}

export interface Report {
  height: number;
  /** Nothing can be shown without the kernel's scripts, or the like. */
  isBlank: boolean;
}
