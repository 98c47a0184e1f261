/** Selections that reach past the rows in the page. Only the rows at their two ends stay there. */
import type { Lines } from './lines';
import { ROW_CLASS } from './rowNode';
import { plainText } from './text';

interface Point {
  row: number;
  column: number;
}

/** Where the selection starts and ends, if both are in rows under `list`. */
export function selectedSpan(list: HTMLElement): [Point, Point] | null {
  const selection = document.getSelection();
  if (!selection?.rangeCount) {
    return null;
  }
  const range = selection.getRangeAt(0);
  const start = pointAt(list, range.startContainer, range.startOffset);
  const end = pointAt(list, range.endContainer, range.endOffset);
  return start && end && [start, end];
}

export function textBetween(lines: Lines, start: Point, end: Point): string {
  const parts: string[] = [];
  let isMidLine = false;
  const last = lines.placeOf(end.row + 1);
  for (let place = lines.placeOf(start.row); place < last; place++) {
    const row = lines.rowAt(place);
    const { bytes, rank, continues } = lines.store.read(row);
    const label = lines.label(rank);
    const from = row === start.row ? start.column : isMidLine ? label.length : 0;
    const text = (label + plainText(bytes)).slice(from, row === end.row ? end.column : undefined);
    parts.push(continues || row === end.row ? text : `${text}\n`);
    isMidLine = continues;
  }
  return parts.join('');
}

function pointAt(list: HTMLElement, node: Node, offset: number): Point | null {
  const parent = node instanceof Element ? node : node.parentElement;
  const rowNode = parent?.closest<HTMLElement>(`.${ROW_CLASS}`);
  if (!rowNode || !list.contains(rowNode)) {
    return null;
  }
  const before = new Range();
  before.setStart(rowNode, 0);
  before.setEnd(node, offset);
  return { row: Number(rowNode.dataset.row), column: before.toString().length };
}
