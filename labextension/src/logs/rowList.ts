import type { Lines } from './lines';
import { element, ROW_CLASS, rowChildren } from './rowNode';
import type { Search } from './search';
import { decode } from './text';

interface Drawn {
  node: HTMLElement;
  /** All that the node's children were made from. */
  source?: string;
}

/** The few rows that are in the page. A row that has not changed keeps its nodes, and selection. */
export class RowList {
  readonly node = element('div', 'sky-LogTab-rows');
  private readonly drawn = new Map<number, Drawn>();

  nodeOf(row: number): HTMLElement | undefined {
    return this.drawn.get(row)?.node;
  }

  /** `held` rows stay in the page even when out of sight, where they take no room. */
  draw(lines: Lines, search: Search | null, visible: number[], held: number[]): void {
    const rows = new Set([...visible, ...held].sort((one, other) => one - other));
    for (const [row, { node }] of this.drawn) {
      if (!rows.has(row)) {
        node.remove();
        this.drawn.delete(row);
      }
    }
    let next = this.node.firstChild;
    for (const row of rows) {
      const node = this.refresh(row, lines, search);
      node.classList.toggle('sky-mod-held', !visible.includes(row));
      if (node === next) {
        next = node.nextSibling;
      } else {
        this.node.insertBefore(node, next);
      }
    }
  }

  private refresh(row: number, lines: Lines, search: Search | null): HTMLElement {
    let drawn = this.drawn.get(row);
    if (!drawn) {
      this.drawn.set(row, (drawn = { node: element('div', ROW_CLASS) }));
      drawn.node.dataset.row = String(row);
    }
    if (row >= lines.store.first) {
      const content = lines.store.read(row);
      const label = lines.label(content.rank);
      const current = search?.current?.row === row ? search.current.nth : undefined;
      const source = [label, search?.pattern, current, decode(content.bytes)].join('\n');
      if (source !== drawn.source) {
        drawn.source = source;
        drawn.node.replaceChildren(...rowChildren(content, label, search?.pattern, current));
      }
    }
    return drawn.node;
  }
}
