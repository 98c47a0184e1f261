/** The prefixes of `node_runtime/ranks.py`, which tell ranks apart in a job's log. */

export interface Prefix {
  label: string;
  rank: number;
}

const PREFIX = /^\((?:head|worker\d{1,6}), rank=(\d{1,6})\) /;
const LONGEST = '(worker123456, rank=123456) '.length;
const SHAPES = ['(head, rank=0) ', '(worker0, rank=0) '];
const OPENING = '('.charCodeAt(0);

export class PrefixReader {
  // A rank's lines come in runs, so the last prefix is usually the next.
  private last: Prefix = { label: SHAPES[0]!, rank: 0 };

  /** The prefix at `start`, if any. It is "undecided" when `data` ends in what may become one. */
  read(data: Uint8Array, start: number): Prefix | 'undecided' | undefined {
    if (data[start] !== OPENING) {
      return undefined;
    }
    if (startsWith(data, start, this.last.label)) {
      return this.last;
    }
    const text = String.fromCharCode(...data.subarray(start, start + LONGEST));
    const found = PREFIX.exec(text);
    if (found) {
      return (this.last = { label: found[0], rank: Number(found[1]) });
    }
    const shape = text.replace(/\d+/g, '0');
    const mayBecomeOne = text.length < LONGEST && SHAPES.some((each) => each.startsWith(shape));
    return mayBecomeOne ? 'undecided' : undefined;
  }
}

function startsWith(data: Uint8Array, start: number, text: string): boolean {
  for (let index = 0; index < text.length; index++) {
    if (data[start + index] !== text.charCodeAt(index)) {
      return false;
    }
  }
  return true;
}
