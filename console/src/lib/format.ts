const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const hundredths = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const count = (number: number): string => whole.format(number);
export const cores = (number: number): string => hundredths.format(number);
export const shortId = (id: string): string => id.slice(0, 8);
export const fullTime = (time: string): string => new Date(time).toLocaleString();

export function counted(number: number, noun: string): string {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function bytes(size: number): string {
  const units = ["B", "KB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  const scaled = size / 1024 ** power;

  return `${(scaled < 10 ? tenths : whole).format(scaled)} ${units[power]}`;
}

export function megabytes(size: number): string {
  return size === 0 ? "0 MB" : bytes(size * 1024 * 1024);
}

export function duration(ms: number): string {
  if (ms < 1000) return `${whole.format(ms)} ms`;
  if (ms < 120_000) return `${tenths.format(ms / 1000)} s`;
  return ms < 7_200_000 ? `${whole.format(ms / 60_000)} min` : `${tenths.format(ms / 3.6e6)} h`;
}

export function ago(time: string): string {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);

  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 2880
    ? `${Math.floor(minutes / 60)} h ago`
    : `${Math.floor(minutes / 1440)} d ago`;
}
