// The libraries that few outputs need. Each is a file beside the frame's script, and sets a global.

const loading = new Map<string, Promise<unknown>>();

export function loadLibrary<T>(file: string, global: string): Promise<T> {
  const loaded =
    loading.get(file) ??
    new Promise((resolve, reject) => {
      const script = document.createElement("script");

      script.src = file;
      script.onload = () => resolve(Reflect.get(window, global));
      script.onerror = reject;
      document.head.append(script);
    });

  loading.set(file, loaded);
  return loaded as Promise<T>;
}
