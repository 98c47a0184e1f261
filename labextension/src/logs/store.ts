import { PLAIN, type Style } from './sgr';

export const BLOCK_ROWS = 256;
export const MAX_ROWS = 2_000_000;
export const MAX_BYTES = 256 << 20;
/** The rank of a row that came with no prefix. */
export const UNLABELLED = -1;

const [START, LENGTH, RANK, CONTINUES, FIELDS] = [0, 1, 2, 3, 4];
const FIRST_TEXT_BYTES = 1 << 15;

export interface Row {
  /** UTF-8, whose only escapes are whole SGR sequences. */
  bytes: Uint8Array;
  rank: number;
  /** What earlier rows left switched on. */
  style: Style;
  /** The line was too long for one row, and goes on in the next. */
  continues: boolean;
}

/** Consecutive rows in two typed arrays, which the garbage collector need not walk. */
export class Block {
  count = 0;
  /** Grows with every write. */
  version = 0;

  private text = new Uint8Array(FIRST_TEXT_BYTES);
  private used = 0;
  private readonly fields = new Int32Array(BLOCK_ROWS * FIELDS);
  private styles: Style[] | undefined;

  constructor(readonly first: number) {}

  get size(): number {
    return this.text.length + this.fields.byteLength;
  }

  rank(slot: number): number {
    return this.field(slot, RANK);
  }

  bytes(slot: number): Uint8Array {
    const start = this.field(slot, START);
    return this.text.subarray(start, start + this.field(slot, LENGTH));
  }

  read(slot: number): Row {
    const style = this.styles?.[slot] ?? PLAIN;
    const continues = this.field(slot, CONTINUES) === 1;
    return { bytes: this.bytes(slot), rank: this.rank(slot), style, continues };
  }

  write(slot: number, { bytes, rank, style, continues }: Row): void {
    const at = slot * FIELDS;
    if (bytes.length > this.field(slot, LENGTH)) {
      if (this.used + bytes.length > this.text.length) {
        this.repack(bytes.length);
      }
      this.fields[at + START] = this.used;
      this.used += bytes.length;
    }
    this.text.set(bytes, this.field(slot, START));
    this.fields[at + LENGTH] = bytes.length;
    this.fields[at + RANK] = rank;
    this.fields[at + CONTINUES] = Number(continues);
    if (style !== PLAIN || this.styles) {
      (this.styles ??= [])[slot] = style;
    }
    this.count = Math.max(this.count, slot + 1);
    this.version++;
  }

  /** Give back the room that was kept for more rows. */
  trim(): void {
    this.text = this.text.slice(0, this.used);
  }

  /** Leaves behind what was drawn over, so a progress bar takes no more room as it runs. */
  private repack(extra: number): void {
    const rows = Array.from({ length: this.count }, (_, slot) => this.bytes(slot));
    this.text = new Uint8Array(2 * rows.reduce((sum, row) => sum + row.length, extra));
    this.used = 0;
    rows.forEach((row, slot) => {
      this.text.set(row, this.used);
      this.fields[slot * FIELDS + START] = this.used;
      this.used += row.length;
    });
  }

  private field(slot: number, field: number): number {
    return this.fields[slot * FIELDS + field]!;
  }
}

/** A log's newest rows. A row keeps its number when older ones are dropped. */
export class Store {
  readonly blocks: Block[] = [];
  /** Each rank's prefix. */
  readonly labels = new Map<number, string>();
  /** The oldest row kept, and so the number dropped. */
  first = 0;
  end = 0;

  private size = 0;

  blockOf(row: number): Block | undefined {
    return this.blocks[Math.floor((row - this.first) / BLOCK_ROWS)];
  }

  read(row: number): Row {
    return this.blockOf(row)!.read(row % BLOCK_ROWS);
  }

  /** Replace a row, or add one if `row` is `end`. */
  write(row: number, content: Row): void {
    const block = this.blockOf(row) ?? this.addBlock();
    this.size -= block.size;
    block.write(row % BLOCK_ROWS, content);
    this.size += block.size;
    this.end = Math.max(this.end, row + 1);
    while (this.size > MAX_BYTES || this.end - this.first > MAX_ROWS) {
      this.size -= this.blocks.shift()!.size;
      this.first += BLOCK_ROWS;
    }
  }

  private addBlock(): Block {
    const [full, block] = [this.blocks.at(-1), new Block(this.end)];
    if (full) {
      this.size -= full.size;
      full.trim();
      this.size += full.size;
    }
    this.blocks.push(block);
    this.size += block.size;
    return block;
  }
}
