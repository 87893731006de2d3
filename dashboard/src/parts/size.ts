import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

export function useWidth(element: RefObject<HTMLElement | null>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const watched = element.current;
    if (!watched) return;
    const observer = new ResizeObserver(() => setWidth(watched.offsetWidth));
    observer.observe(watched);
    setWidth(watched.offsetWidth);
    return () => observer.disconnect();
  }, [element]);
  return width;
}
