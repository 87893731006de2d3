import { useEffect, useState } from "preact/hooks";

/** A value that outlasts the views that show it. */
export class Store<T> {
  readonly listeners = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of this.listeners) listener(value);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [value, setValue] = useState(store.value);
  useEffect(() => {
    store.listeners.add(setValue);
    setValue(store.value);
    return () => void store.listeners.delete(setValue);
  }, [store]);
  return value;
}

/** State that is kept as JSON in the browser. `undefined` removes it. */
export function useSaved<T>(storage: Storage, key: string): [T | undefined, (value?: T) => void] {
  const [value, setValue] = useState<T | undefined>(() => {
    try {
      return (JSON.parse(storage.getItem(key) ?? "null") as T | null) ?? undefined;
    } catch {
      return undefined;
    }
  });
  const save = (changed?: T) => {
    setValue(changed);
    if (changed === undefined) storage.removeItem(key);
    else storage.setItem(key, JSON.stringify(changed));
  };
  return [value, save];
}
