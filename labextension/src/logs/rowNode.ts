import { mix, readable, toCss } from './colours';
import { PLAIN, type Style } from './sgr';
import type { Row } from './store';
import { styledRuns } from './text';

export const ROW_CLASS = 'sky-LogTab-row';
export const CURRENT_MATCH_CLASS = 'sky-LogTab-current';

// It ends before closing punctuation, which is more likely the sentence's.
const LINK = /\bhttps?:\/\/[^\s<>"'`]*[^\s<>"'`.,;:!?)\]}]/g;
// A little worse than Lab's own backgrounds, to leave a margin for other themes.
const THEMES = {
  light: { text: 0x212121, page: 0xf5f5f5 },
  dark: { text: 0xffffff, page: 0x212121 },
};
const DIMMING = 0.45;
const EMPHASES = ['bold', 'italic', 'underline', 'strike'] as const;
const MOST_TEMPLATES = 1000;
const templates = new Map<string, HTMLElement>();

interface Span {
  start: number;
  end: number;
  wrapper: () => HTMLElement;
}

/** A row's children. `current` is which of its matches, if any, the search is on. */
export function rowChildren(row: Row, label: string, pattern?: RegExp, current?: number): Node[] {
  const runs = styledRuns(row);
  const text = runs.map((run) => run.text).join('');
  let end = 0;
  const styles = runs.map((run) => ({
    start: end,
    end: (end += run.text.length),
    wrapper: () => styled(run.style),
  }));
  const layers = [
    spansOf(text, LINK, link),
    styles.filter((_, index) => runs[index]!.style !== PLAIN),
    pattern ? spansOf(text, pattern, (_, nth) => mark(nth === current)) : [],
  ];
  const children = nest(text, 0, text.length, layers);
  return label ? [element('span', 'sky-LogTab-label', label), ...children] : children;
}

function spansOf(
  text: string,
  pattern: RegExp,
  wrap: (found: string, nth: number) => HTMLElement,
): Span[] {
  return Array.from(text.matchAll(pattern), ({ 0: found, index }, nth) => ({
    start: index,
    end: index + found.length,
    wrapper: () => wrap(found, nth),
  }));
}

/** Wrap part of `text` in each layer's elements. An inner span is cut where an outer one ends. */
function nest(text: string, start: number, end: number, [spans, ...inner]: Span[][]): Node[] {
  if (start === end) {
    return [];
  }
  if (!spans) {
    return [document.createTextNode(text.slice(start, end))];
  }
  const nodes: Node[] = [];
  for (const span of spans) {
    const [from, to] = [Math.max(span.start, start), Math.min(span.end, end)];
    if (from < to) {
      const wrapper = span.wrapper();
      wrapper.append(...nest(text, from, to, inner));
      nodes.push(...nest(text, start, from, inner), wrapper);
      start = to;
    }
  }
  return [...nodes, ...nest(text, start, end, inner)];
}

function link(href: string): HTMLElement {
  const attributes = { href, target: '_blank', rel: 'noopener noreferrer', draggable: false };
  return Object.assign(document.createElement('a'), attributes);
}

function mark(isCurrent: boolean): HTMLElement {
  return element('mark', isCurrent ? CURRENT_MATCH_CLASS : '');
}

function styled(style: Style): HTMLElement {
  const key = Object.values(style).join();
  if (!templates.has(key)) {
    if (templates.size >= MOST_TEMPLATES) {
      templates.clear();
    }
    templates.set(key, template(style));
  }
  return templates.get(key)!.cloneNode() as HTMLElement;
}

function template(style: Style): HTMLElement {
  const span = element('span', 'sky-LogTab-styled');
  span.classList.add(...EMPHASES.filter((name) => style[name]).map((name) => `sky-mod-${name}`));
  // Both themes' colours are set, and the style sheet picks.
  for (const [name, { text, page }] of Object.entries(THEMES)) {
    const colours = [style.foreground ?? text, style.background ?? page];
    const [front, back] = (style.inverse ? colours.reverse() : colours) as [number, number];
    const colour = readable(style.dim ? mix(front, back, DIMMING) : front, back);
    span.style.setProperty(`--sky-${name}-text`, toCss(colour));
    if (style.inverse || style.background !== null) {
      span.style.setProperty(`--sky-${name}-fill`, toCss(back));
    }
  }
  return span;
}

export function element(tag: string, className: string, textContent = ''): HTMLElement {
  return Object.assign(document.createElement(tag), { className, textContent });
}
