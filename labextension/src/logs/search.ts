import type { Lines } from './lines';
import { type Block, BLOCK_ROWS } from './store';
import { plainText } from './text';

const LINE_FEED = 10;

export interface Match {
  row: number;
  /** Among the row's matches, from 0. */
  nth: number;
}

/** Finds literal text in any case. It keeps a count for each block, and no list of matches. */
export class Search {
  readonly pattern: RegExp;
  current: Match | null = null;
  total = 0;
  /** Every row has been looked at, though the newest may have changed since. */
  hasCounted = false;

  private readonly counts = new WeakMap<Block, { version: number; count: number }>();
  private scratch = new Uint8Array();

  constructor(
    private readonly lines: Lines,
    query: string,
  ) {
    this.pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'gi');
  }

  /** Count in new and changed blocks for a while. Returns whether that was all of them. */
  advance(budgetMs: number): boolean {
    const deadline = performance.now() + budgetMs;
    let isDone = true;
    this.total = 0;
    for (const block of this.lines.store.blocks) {
      if (isDone && this.counts.get(block)?.version !== block.version) {
        const count = this.countIn(block, 0, block.count);
        this.counts.set(block, { version: block.version, count });
        isDone = performance.now() < deadline || block === this.lines.store.blocks.at(-1);
      }
      this.total += this.counted(block);
    }
    this.hasCounted ||= isDone;
    if (this.current && this.current.nth >= this.countInRow(this.current.row)) {
      this.current = null;
    }
    return isDone;
  }

  /** The current match's number, from 1, or 0 with none. */
  get ordinal(): number {
    const block = this.current && this.lines.store.blockOf(this.current.row);
    if (!this.current || !block) {
      return 0;
    }
    const inBlock = this.countIn(block, 0, this.current.row - block.first) + this.current.nth + 1;
    return this.lines.store.blocks.reduce(
      (sum, each) => (each.first < block.first ? sum + this.counted(each) : sum),
      inBlock,
    );
  }

  /** Go to the next or previous match, round the ends. With no current one, start at `row`. */
  step(by: 1 | -1, row: number): void {
    const { current } = this;
    if (current && current.nth + by >= 0 && current.nth + by < this.countInRow(current.row)) {
      this.current = { row: current.row, nth: current.nth + by };
      return;
    }
    const { first, end } = this.lines.store;
    const start = current ? current.row + by : Math.max(row, first);
    this.current = this.nearest(start, by) ?? this.nearest(by > 0 ? first : end - 1, by);
  }

  private nearest(row: number, by: 1 | -1): Match | null {
    for (let block; (block = this.lines.store.blockOf(row)); row += by) {
      const count = this.counted(block) && this.countInRow(row);
      if (count) {
        return { row, nth: by > 0 ? 0 : count - 1 };
      }
      if (!this.counted(block)) {
        row = by > 0 ? block.first + BLOCK_ROWS - 1 : block.first;
      }
    }
    return null;
  }

  private counted(block: Block): number {
    return this.counts.get(block)?.count ?? 0;
  }

  private countInRow(row: number): number {
    const block = this.lines.store.blockOf(row);
    return block ? this.countIn(block, row - block.first, row - block.first + 1) : 0;
  }

  /** Decodes the rows together: a call to the decoder costs more than a row's bytes do. */
  private countIn(block: Block, fromSlot: number, toSlot: number): number {
    if (this.scratch.length < block.size) {
      this.scratch = new Uint8Array(2 * block.size);
    }
    let [length, count] = [0, 0];
    for (let slot = fromSlot; slot < toSlot; slot++) {
      if (this.lines.shows(block.rank(slot))) {
        const bytes = block.bytes(slot);
        this.scratch.set(bytes, length);
        length += bytes.length;
        this.scratch[length++] = LINE_FEED;
      }
    }
    const text = plainText(this.scratch.subarray(0, length));
    while (this.pattern.test(text)) {
      count++;
    }
    return count;
  }
}
