import { BLOCK_ROWS, type Store } from './store';

/** The rows on show, all or one rank's, by their place from the top. */
export class Lines {
  private rows: number[] = [];
  private first = 0;
  private end = 0;

  constructor(
    readonly store: Store,
    readonly rank: number | null,
  ) {
    this.catchUp();
  }

  get count(): number {
    return this.rank === null ? this.end - this.first : this.rows.length;
  }

  /** A row with no prefix is rank 0's. */
  shows(rank: number): boolean {
    return this.rank === null || this.rank === Math.max(rank, 0);
  }

  /** What stands before a row's text. */
  label(rank: number): string {
    return (this.rank === null && this.store.labels.get(rank)) || '';
  }

  rowAt(place: number): number {
    return this.rank === null ? this.first + place : this.rows[place]!;
  }

  /** The place of `row`, or of the next row on show. */
  placeOf(row: number): number {
    let [low, high] = [0, this.count];
    while (low < high) {
      const middle = (low + high) >> 1;
      [low, high] = this.rowAt(middle) < row ? [middle + 1, high] : [low, middle];
    }
    return low;
  }

  /** Take in the store's changes. Returns how many places went from the top. */
  catchUp(): number {
    const { first, end } = this.store;
    const dropped = this.placeOf(first);
    if (this.rank !== null) {
      this.rows.splice(0, dropped);
      for (let row = Math.max(first, this.end); row < end; row++) {
        if (this.shows(this.store.blockOf(row)!.rank(row % BLOCK_ROWS))) {
          this.rows.push(row);
        }
      }
    }
    [this.first, this.end] = [first, end];
    return dropped;
  }
}
