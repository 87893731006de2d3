import type { ComponentChildren } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { PlannedComponent } from "../api/types";
import { layOut, type Size, type Wiring } from "./layout";
import { useWidth } from "./size";

const UPRIGHT_BELOW = 640;
const MAX_HEIGHT = 560;
/** A graph that would have to shrink more than this to fit is scrolled instead. */
const LEGIBLE = 0.7;

interface Props<T> {
  components: T[];
  box: Size;
  /** The component to bring into view. */
  focus?: string | null;
  children: (component: T) => ComponentChildren;
}

/** A topology. It is laid out again only when its wiring changes. */
export function Graph<T extends PlannedComponent>({ components, box, focus, children }: Props<T>) {
  const frame = useRef<HTMLDivElement>(null);
  const width = useWidth(frame);
  const [showsAll, setShowsAll] = useState(false);
  const isUpright = width > 0 && width < UPRIGHT_BELOW;
  const wiring = JSON.stringify(components.map(({ id, outline }) => ({ id, inputs: outline.inputs })));
  const layout = useMemo(
    () => layOut(JSON.parse(wiring) as Wiring, box, isUpright),
    [wiring, box, isUpright],
  );
  const fitting = Math.min(1, width / layout.width, isUpright ? 1 : MAX_HEIGHT / layout.height);
  const scale = fitting >= LEGIBLE || showsAll ? fitting : 0.85;
  const fused = new Set(components.filter((component) => component.fused).map(({ id }) => id));
  const target = layout.boxes.get(focus ?? "") ?? layout.boxes.values().next().value;

  useEffect(() => {
    const view = frame.current;
    if (!view || !target) return;
    const [left, top] = [target.x * scale - view.scrollLeft, target.y * scale - view.scrollTop];
    const [right, bottom] = [view.clientWidth - box.width * scale, view.clientHeight - box.height * scale];
    if (left < 0 || top < 0 || left > right || top > bottom)
      view.scrollBy(left - right / 2, top - bottom / 2);
  }, [target, scale, box]);

  return (
    <div class="graph">
      {fitting < LEGIBLE && (
        <button class="zoom" onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? "Zoom in" : "Show all"}
        </button>
      )}
      <div
        class="frame"
        ref={frame}
        style={{ maxHeight: isUpright && fitting >= LEGIBLE ? "none" : `${MAX_HEIGHT}px` }}
      >
        <div class="sheet" style={{ width: `${layout.width}px`, height: `${layout.height}px`, zoom: scale }}>
          <svg width={layout.width} height={layout.height} aria-hidden="true">
            <marker
              id="tip"
              viewBox="0 0 8 8"
              refX="8"
              refY="4"
              markerWidth="9"
              markerHeight="9"
              markerUnits="userSpaceOnUse"
              orient="auto"
            >
              <path d="M0,0L8,4L0,8z" />
            </marker>
            {layout.arrows.map(({ to, grouping, path, label }) => (
              <g class={fused.has(to) ? "fused" : undefined}>
                <path d={path} marker-end="url(#tip)" />
                <text x={label.x} y={label.y - (isUpright ? -4 : 6)}>
                  {fused.has(to) ? "fused" : grouping}
                </text>
              </g>
            ))}
          </svg>
          {components.map((component) => {
            const { x = 0, y = 0 } = layout.boxes.get(component.id) ?? {};
            const place = {
              left: `${x}px`,
              top: `${y}px`,
              width: `${box.width}px`,
              height: `${box.height}px`,
            };
            return (
              <div key={component.id} class="place" style={place}>
                {children(component)}
              </div>
            );
          })}
        </div>
      </div>
    </div>
  );
}
