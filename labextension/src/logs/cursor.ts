import { applySgr, PLAIN, type Style } from './sgr';
import type { Store } from './store';

/** How many of its own rows a rank can go back over. */
const REACH = 64;

/** Where one rank writes next. Each has its own, so that no bar draws over another rank's row. */
export class Cursor {
  /** Another rank took over before this one had ended its line. */
  wasInterrupted = false;

  private rows: number[] = [];
  /** An index into `rows`. Just past them, the next text makes a new row. */
  private at = 0;
  private style: Style = PLAIN;
  private wasReset = false;
  /** The parameters of each sequence since, each ended by "m". */
  private unapplied = '';

  constructor(
    private readonly store: Store,
    private readonly rank: number,
  ) {}

  get hasRow(): boolean {
    return (this.rows[this.at] ?? -1) >= this.store.first;
  }

  draw(bytes: Uint8Array, continues = false): void {
    if (!this.hasRow) {
      this.rows[this.at] = this.store.end;
    }
    this.store.write(this.rows[this.at]!, { bytes, rank: this.rank, style: this.style, continues });
  }

  move(by: number): void {
    const highest = Math.max(0, this.rows.length - REACH);
    this.at = Math.min(Math.max(this.at + by, highest), this.rows.length);
    if (highest > REACH) {
      this.rows = this.rows.slice(highest);
      this.at -= highest;
    }
  }

  /** Most colours are reset within their line, and those are never parsed here. */
  noteSgr(parameters: string): void {
    if (parameters === '' || parameters === '0' || parameters === '00') {
      this.wasReset = true;
      this.unapplied = '';
    } else {
      this.unapplied += `${parameters}m`;
    }
  }

  /** Carry the colours that are still on into the next row. */
  settleStyle(): void {
    if (this.wasReset) {
      this.style = PLAIN;
    }
    if (this.unapplied) {
      this.style = this.unapplied.split('m').slice(0, -1).reduce(applySgr, this.style);
    }
    this.wasReset = false;
    this.unapplied = '';
  }
}
