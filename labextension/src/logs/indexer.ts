import { Cursor } from './cursor';
import { ESC, EscapeReader, LONGEST_PARAMETERS } from './escapes';
import { joined } from './frames';
import { PrefixReader } from './prefix';
import { type Store, UNLABELLED } from './store';

/** A longer line goes on in the next row, so that no row is slow to lay out. */
const ROW_BYTES = 4096;
const LONGEST_CHARACTER = 4;
const [BACKSPACE, TAB, LINE_FEED, CARRIAGE_RETURN, SPACE, DELETE] = [8, 9, 10, 13, 32, 127];
const NOTHING = new Uint8Array();

/** Turns a log's bytes, cut anywhere, into rows. It decodes no text. */
export class Indexer {
  private readonly prefixes = new PrefixReader();
  private readonly escapes = new EscapeReader((command, words) => this.control(command, words));
  private readonly cursors = new Map<number, Cursor>();
  private cursor: Cursor;
  private undecided: Uint8Array = NOTHING;
  /** What came just before, when a rank's prefix may follow. */
  private after: 'newline' | 'return' | null = 'newline';

  /** The text since the cursor last moved. It replaces the row that the cursor is on. */
  private readonly draft = new Uint8Array(ROW_BYTES + LONGEST_PARAMETERS + '\x1b[m'.length);
  private length = 0;
  private lastSgrEnd = 0;
  private hasText = false;

  constructor(private readonly store: Store) {
    this.cursor = this.cursorOf(UNLABELLED);
  }

  feed(piece: Uint8Array): void {
    const data = joined(this.undecided, piece);
    this.undecided = data.slice(this.read(data, false));
    this.show();
  }

  finish(): void {
    this.read(this.undecided, true);
    this.undecided = NOTHING;
    this.show();
  }

  /** Returns how much was read: all but the start of what may be a prefix. */
  private read(data: Uint8Array, isLast: boolean): number {
    let at = 0;
    while (at < data.length) {
      if (this.after) {
        const prefix = this.prefixes.read(data, at);
        if (prefix === 'undecided' && !isLast) {
          break;
        }
        at += this.begin(prefix === 'undecided' ? undefined : prefix);
      } else if (this.escapes.isOpen) {
        at += Number(this.escapes.take(data[at]!));
      } else {
        at = this.copyText(data, at);
        if (at < data.length) {
          this.takeByte(data[at++]!);
        }
      }
    }
    return at;
  }

  private begin(prefix: { label: string; rank: number } | undefined): number {
    const isRedraw = this.after === 'return';
    this.after = null;
    if (prefix) {
      this.store.labels.set(prefix.rank, prefix.label);
    } else if (isRedraw) {
      return 0;
    }
    const next = this.cursorOf(prefix?.rank ?? UNLABELLED);
    if (isRedraw && this.cursor.hasRow) {
      this.cursor.wasInterrupted = true;
    } else if (!isRedraw && next.wasInterrupted) {
      next.move(1);
    }
    next.wasInterrupted = false;
    this.cursor = next;
    return prefix?.label.length ?? 0;
  }

  /** Nearly every byte of a log passes through this loop and no other. */
  private copyText(data: Uint8Array, start: number): number {
    const { draft } = this;
    const end = Math.min(data.length, start + ROW_BYTES - this.length);
    let at = start;
    let length = this.length;
    for (; at < end; at++) {
      const byte = data[at]!;
      if (byte < SPACE || byte === DELETE) {
        break;
      }
      draft[length++] = byte;
    }
    this.length = length;
    this.hasText ||= at > start;
    return at;
  }

  private takeByte(byte: number): void {
    if (byte === LINE_FEED) {
      if (!this.hasText && !this.cursor.hasRow) {
        this.cursor.draw(NOTHING);
      }
      this.moveCursor(1);
      this.after = 'newline';
    } else if (byte === CARRIAGE_RETURN) {
      this.moveCursor(0);
      this.after = 'return';
    } else if (byte === ESC) {
      this.escapes.open();
    } else if (byte === BACKSPACE) {
      this.rubOut();
    } else if (byte === TAB || (byte >= SPACE && byte !== DELETE)) {
      const endsACharacter = isContinuation(byte) && this.length < ROW_BYTES + LONGEST_CHARACTER;
      if (!endsACharacter) {
        this.wrapIfFull();
      }
      this.draft[this.length++] = byte;
      this.hasText = true;
    }
  }

  private control(command: string, parameters: string): void {
    if (command === 'm') {
      this.keepSgr(parameters);
      return;
    }
    const count = parseInt(parameters) || 1;
    if (command === 'A' || command === 'F') {
      this.moveCursor(-count);
    } else if (command === 'B' || command === 'E') {
      this.moveCursor(count);
    } else if (command === 'G' && count === 1) {
      this.moveCursor(0);
    } else if (command === 'K' && (count === 2 || !this.hasText)) {
      this.moveCursor(0);
      if (this.cursor.hasRow) {
        this.cursor.draw(NOTHING);
      }
    }
  }

  private keepSgr(parameters: string): void {
    this.wrapIfFull();
    const { draft } = this;
    draft[this.length++] = ESC;
    draft[this.length++] = '['.charCodeAt(0);
    for (let index = 0; index < parameters.length; index++) {
      draft[this.length++] = parameters.charCodeAt(index);
    }
    draft[this.length++] = 'm'.charCodeAt(0);
    this.lastSgrEnd = this.length;
    this.cursor.noteSgr(parameters);
  }

  private rubOut(): void {
    while (this.length > this.lastSgrEnd && isContinuation(this.draft[--this.length]!));
  }

  private wrapIfFull(): void {
    if (this.length >= ROW_BYTES) {
      this.moveCursor(Number(this.hasText), true);
    }
  }

  private moveCursor(by: number, continues = false): void {
    this.show(continues);
    this.length = this.lastSgrEnd = 0;
    this.hasText = false;
    this.cursor.settleStyle();
    this.cursor.move(by);
  }

  private show(continues = false): void {
    if (this.hasText) {
      this.cursor.draw(this.draft.subarray(0, this.length), continues);
    }
  }

  private cursorOf(rank: number): Cursor {
    let cursor = this.cursors.get(rank);
    if (!cursor) {
      this.cursors.set(rank, (cursor = new Cursor(this.store, rank)));
    }
    return cursor;
  }
}

function isContinuation(byte: number): boolean {
  return (byte & 0xc0) === 0x80;
}
