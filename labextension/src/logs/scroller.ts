import { element } from './rowNode';

// Firefox lays out nothing taller than 17 million pixels, and offsets lose precision before that.
const TALLEST_PX = 8_000_000;
const LINE_SPACING = 1.35;

/**
 * A native scroll bar over content of any height. `pane` stays in view, and its owner fills it with
 * what lies at `top`. Beyond `TALLEST_PX` the bar is to scale, but wheel and keys still move exactly.
 */
export class Scroller {
  readonly node = element('div', 'sky-LogTab-scroller');
  readonly pane = element('div', 'sky-LogTab-pane');
  top = 0;
  viewHeight = 0;
  contentHeight = 0;
  rowHeight = 1;

  private readonly spacer = element('div', 'sky-LogTab-spacer');
  /** Where the bar was last seen or put, to tell the user's scrolling from our own. */
  private barTop = 0;
  private barRange = 0;

  constructor(private readonly onUserScroll: () => void) {
    this.spacer.append(this.pane);
    this.node.append(this.spacer);
    this.node.addEventListener('scroll', () => this.readBar());
    this.node.addEventListener('wheel', (event) => this.onWheel(event), { passive: false });
    this.node.addEventListener('keydown', (event) => this.onKey(event));
  }

  get lowestTop(): number {
    return Math.max(0, this.contentHeight - this.viewHeight);
  }

  get isAtEnd(): boolean {
    return this.top >= this.lowestTop - 1;
  }

  /** Rows are whole pixels high, so that the millionth is where arithmetic says. */
  measure(): void {
    const rowHeight = Math.round(LINE_SPACING * parseFloat(getComputedStyle(this.node).fontSize));
    if (rowHeight !== this.rowHeight) {
      this.top *= rowHeight / this.rowHeight;
      this.rowHeight = rowHeight;
      this.node.style.setProperty('--sky-row-height', `${rowHeight}px`);
    }
    this.viewHeight = this.node.clientHeight;
  }

  moveTo(top: number): void {
    this.top = Math.min(Math.max(top, 0), this.lowestTop);
  }

  /** Bring the bar into line with `top` and the heights. */
  writeBar(): void {
    const height = Math.min(this.contentHeight, TALLEST_PX);
    this.spacer.style.height = `${height}px`;
    this.pane.style.height = `${Math.min(this.viewHeight, height)}px`;
    this.barRange = Math.max(0, height - this.viewHeight);
    const wanted = this.lowestTop && (this.top / this.lowestTop) * this.barRange;
    // Setting it needlessly would end the browser's own smooth scrolling.
    if (Math.abs(this.node.scrollTop - wanted) >= 1) {
      this.node.scrollTop = wanted;
    }
    this.barTop = this.node.scrollTop;
  }

  /** Widen the pane for long rows. Were it to narrow when one left, the text would jump. */
  fitWidth(contentWidth: number): void {
    if (contentWidth > this.pane.offsetWidth) {
      this.pane.style.width = `${contentWidth}px`;
    }
  }

  private readBar(): void {
    const { scrollTop, clientHeight } = this.node;
    // Hiding or resizing the tab moves the bar too.
    if (scrollTop !== this.barTop && clientHeight === this.viewHeight) {
      this.barTop = scrollTop;
      const share = scrollTop >= this.barRange - 1 ? 1 : scrollTop / this.barRange;
      this.userMoveTo(share * this.lowestTop);
    }
  }

  private onWheel(event: WheelEvent): void {
    if (event.ctrlKey || event.shiftKey || !event.deltaY) {
      return;
    }
    // At the end of a growing log, the browser's own scrolling would lose the race with following.
    if (this.contentHeight > TALLEST_PX || this.isAtEnd) {
      event.preventDefault();
      const unit = [1, this.rowHeight, this.viewHeight][event.deltaMode]!;
      this.node.scrollLeft += event.deltaX * unit;
      this.userMoveTo(this.top + event.deltaY * unit);
    }
  }

  private onKey(event: KeyboardEvent): void {
    const page = this.viewHeight - this.rowHeight;
    const row = event.metaKey ? Infinity : this.rowHeight;
    const distance = {
      ArrowUp: -row,
      ArrowDown: row,
      PageUp: -page,
      PageDown: page,
      ' ': event.shiftKey ? -page : page,
      Home: -Infinity,
      End: Infinity,
    }[event.key];
    if (distance && !event.altKey) {
      event.preventDefault();
      this.userMoveTo(this.top + distance);
    }
  }

  private userMoveTo(top: number): void {
    this.moveTo(top);
    this.onUserScroll();
  }
}
