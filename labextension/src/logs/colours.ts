/** Terminal colours as 0xRRGGBB, and making them readable. */

// As in a notebook's outputs.
const LAB_PALETTE = [
  0x3e424d, 0xe75c58, 0x00a250, 0xddb62b, 0x208ffb, 0xd160c4, 0x60c6c8, 0xc5c1b4, 0x282c36,
  0xb22b31, 0x007427, 0xb27d12, 0x0065ca, 0xa03196, 0x258f8f, 0xa1a6b2,
];
const CUBE_LEVELS = [0, 95, 135, 175, 215, 255];
const [CUBE_START, GREYS_START] = [16, 232];
const [BLACK, WHITE] = [0x000000, 0xffffff];
// WCAG AA, for small text.
const LEAST_CONTRAST = 4.5;
const MIXING_STEPS = 16;

export function paletteColour(index: number): number {
  if (index >= GREYS_START) {
    return 0x010101 * (8 + 10 * (index - GREYS_START));
  }
  const level = (place: number) => CUBE_LEVELS[Math.floor((index - CUBE_START) / place) % 6]!;
  return LAB_PALETTE[index] ?? (level(36) << 16) | (level(6) << 8) | level(1);
}

/** `colour`, darkened or lightened just enough to be read on `background`. */
export function readable(colour: number, background: number): number {
  const extreme = contrast(BLACK, background) > contrast(WHITE, background) ? BLACK : WHITE;
  for (let step = 0; step < MIXING_STEPS; step++) {
    const mixed = mix(colour, extreme, step / MIXING_STEPS);
    if (contrast(mixed, background) >= LEAST_CONTRAST) {
      return mixed;
    }
  }
  return extreme;
}

export function mix(colour: number, other: number, share: number): number {
  const others = channels(other);
  return channels(colour)
    .map((channel, index) => Math.round(channel + (others[index]! - channel) * share))
    .reduce((mixed, channel) => (mixed << 8) | channel);
}

export function toCss(colour: number): string {
  return `#${colour.toString(16).padStart(6, '0')}`;
}

function contrast(one: number, other: number): number {
  const ratio = (luminance(one) + 0.05) / (luminance(other) + 0.05);
  return Math.max(ratio, 1 / ratio);
}

function luminance(colour: number): number {
  const [red, green, blue] = channels(colour)
    .map((channel) => channel / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
  return 0.2126 * red! + 0.7152 * green! + 0.0722 * blue!;
}

function channels(colour: number): number[] {
  return [colour >> 16, (colour >> 8) & 0xff, colour & 0xff];
}
