import { applySgr, type Style } from './sgr';
import type { Row } from './store';

const SGR = /\x1b\[([\d;:]*)m/g;
// Controls, and the marks that would make text read in another order than it was printed in.
const UNSHOWN = /[\x80-\x9f\u202a-\u202e\u2066-\u2069\ufeff]/g;
const decoder = new TextDecoder();

export interface Run {
  text: string;
  style: Style;
}

/** What the reader sees of a row's bytes. Those that are not UTF-8 become U+FFFD. */
export function plainText(bytes: Uint8Array): string {
  return decode(bytes).replace(SGR, '');
}

export function styledRuns({ bytes, style }: Row): Run[] {
  const runs: Run[] = [];
  decode(bytes)
    .split(SGR)
    .forEach((text, index) => {
      if (index % 2) {
        style = applySgr(style, text);
      } else if (text) {
        runs.push({ text, style });
      }
    });
  return runs;
}

export function decode(bytes: Uint8Array): string {
  return decoder.decode(bytes).replace(UNSHOWN, '');
}
