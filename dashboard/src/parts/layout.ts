/** Where a topology's boxes and arrows go. */

import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel, type Point } from "@dagrejs/dagre";

export type Wiring = { id: string; inputs: { from: string; grouping: string }[] }[];

export interface Size {
  width: number;
  height: number;
}

export interface Layout extends Size {
  /** The top left corner of each box. */
  boxes: Map<string, Point>;
  arrows: { to: string; grouping: string; path: string; label: Point }[];
}

const LETTER_WIDTH = 6;

export function layOut(wiring: Wiring, box: Size, isUpright: boolean): Layout {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ multigraph: true });
  graph.setGraph({ rankdir: isUpright ? "TB" : "LR", nodesep: 12, ranksep: 28, marginx: 8, marginy: 12 });
  // dagre puts the last branch first.
  const edges = wiring.toReversed().flatMap(({ id, inputs }) => {
    graph.setNode(id, { ...box });
    return inputs.map(({ from, grouping }, at) => {
      const edge: EdgeLabel = { width: grouping.length * LETTER_WIDTH, height: 14, labelpos: "c" };
      graph.setEdge(from, id, edge, String(at));
      return { from, to: id, grouping, edge };
    });
  });
  layout(graph);

  const centre = (id: string) => ({ x: graph.node(id).x ?? 0, y: graph.node(id).y ?? 0 });
  const port = (id: string, side: number): Point => {
    const { x, y } = centre(id);
    return isUpright ? { x, y: y + (side * box.height) / 2 } : { x: x + (side * box.width) / 2, y };
  };
  const { width = 0, height = 0 } = graph.graph();
  return {
    width,
    height,
    boxes: new Map(
      wiring.map(({ id }) => [id, { x: centre(id).x - box.width / 2, y: centre(id).y - box.height / 2 }]),
    ),
    arrows: edges.map(({ from, to, grouping, edge }) => ({
      to,
      grouping,
      path: curve([port(from, 1), ...(edge.points ?? []).slice(1, -1), port(to, -1)], isUpright),
      label: { x: edge.x ?? 0, y: edge.y ?? 0 },
    })),
  };
}

/** It passes each point in the direction of the flow. */
function curve(points: Point[], isUpright: boolean): string {
  const steps = points.map(({ x, y }, at) => {
    const last = points[at - 1];
    if (!last) return `M${x},${y}`;
    const [midX, midY] = [(last.x + x) / 2, (last.y + y) / 2];
    return isUpright
      ? `C${last.x},${midY} ${x},${midY} ${x},${y}`
      : `C${midX},${last.y} ${midX},${y} ${x},${y}`;
  });
  return steps.join("");
}
