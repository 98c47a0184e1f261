import { paletteColour } from './colours';

/** Colours are 0xRRGGBB, or null for the theme's own. */
export interface Style {
  readonly foreground: number | null;
  readonly background: number | null;
  readonly bold: boolean;
  readonly dim: boolean;
  readonly italic: boolean;
  readonly underline: boolean;
  readonly inverse: boolean;
  readonly strike: boolean;
}

export const PLAIN: Style = {
  foreground: null,
  background: null,
  bold: false,
  dim: false,
  italic: false,
  underline: false,
  inverse: false,
  strike: false,
};

const KEYS = Object.keys(PLAIN) as (keyof Style)[];
const CHANGES = new Map<number, Partial<Style>>([
  [0, PLAIN],
  [1, { bold: true }],
  [2, { dim: true }],
  [3, { italic: true }],
  [4, { underline: true }],
  [7, { inverse: true }],
  [9, { strike: true }],
  [22, { bold: false, dim: false }],
  [23, { italic: false }],
  [24, { underline: false }],
  [27, { inverse: false }],
  [29, { strike: false }],
  [39, { foreground: null }],
  [49, { background: null }],
]);
for (let index = 0; index < 16; index++) {
  const code = index < 8 ? 30 + index : 82 + index;
  CHANGES.set(code, { foreground: paletteColour(index) });
  CHANGES.set(code + 10, { background: paletteColour(index) });
}
const [FOREGROUND, BACKGROUND, UNDERLINE_COLOUR] = [38, 48, 58];
const [TRUE_COLOUR, INDEXED] = [2, 5];

/** The style after `ESC [ parameters m`. One that changes nothing gives back the same object. */
export function applySgr(style: Style, parameters: string): Style {
  const next = { ...style };
  const words = parameters.split(';');
  while (words.length) {
    const [code, ...parts] = words.shift()!.split(':');
    Object.assign(next, change(Number(code), parts, words));
  }
  return [PLAIN, style].find((known) => KEYS.every((key) => known[key] === next[key])) ?? next;
}

/** A colour's details follow its code either after colons, as `parts`, or as further `words`. */
function change(code: number, parts: string[], words: string[]): Partial<Style> | undefined {
  if (code === 4 && parts[0] === '0') {
    return { underline: false };
  }
  if (code !== FOREGROUND && code !== BACKGROUND && code !== UNDERLINE_COLOUR) {
    return CHANGES.get(code);
  }
  const details = parts.length ? parts : words.splice(0, Number(words[0]) === INDEXED ? 2 : 4);
  const colour = extendedColour(details.map(Number));
  if (colour !== undefined && code !== UNDERLINE_COLOUR) {
    return code === FOREGROUND ? { foreground: colour } : { background: colour };
  }
}

function extendedColour([mode, ...values]: number[]): number | undefined {
  if (values.some((value) => value > 255)) {
    return undefined;
  }
  if (mode === INDEXED && values.length) {
    return paletteColour(values[0]!);
  }
  if (mode === TRUE_COLOUR && values.length >= 3) {
    return values.slice(-3).reduce((colour, channel) => (colour << 8) | channel);
  }
}
