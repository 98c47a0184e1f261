import { listIcon, ReactWidget } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import React from 'react';

import { paced } from '../pacing';
import { Footer, Notices, Toolbar } from './chrome';
import { Feed, type FeedStatus } from './feed';
import { Indexer } from './indexer';
import type { LogSource } from './source';
import { Store } from './store';
import { LogView } from './view';

export { sourceOf } from './source';

// Text that changes faster than this cannot be read, and painting it would slow the rest of Lab.
const OUTPUT_PAINT_MS = 100;

/** One log. It paints at most once a frame, and not at all while hidden. */
export class LogTab extends ReactWidget {
  private readonly store = new Store();
  private readonly view: LogView;
  private readonly resizes = new ResizeObserver(() => this.invalidate());
  private readonly feed: Feed;
  /** As of the last paint, so that the tab never says "Complete" over unfinished text. */
  private status: FeedStatus = { state: 'connecting', problem: '', job: null, lostBytes: 0 };
  private frame = 0;
  private readonly showOutput = paced(OUTPUT_PAINT_MS, () => this.invalidate());

  constructor(readonly source: LogSource) {
    super();
    this.id = `sky-jupyter-log-${source.key}`;
    this.view = new LogView(this.store, source.label, () => this.invalidate());
    this.addClass('sky-LogTab');
    Object.assign(this.title, { icon: listIcon, closable: true });
    this.title.label = this.title.caption = source.title(null);
    this.node.tabIndex = -1;
    // The browser's own menu has Copy.
    this.node.dataset.jpSuppressContextMenu = '';
    this.node.addEventListener('keydown', (event) => this.onKey(event));
    this.node.addEventListener('copy', (event) => this.onCopy(event));
    this.resizes.observe(this.view.node);
    this.feed = new Feed(source, new Indexer(this.store), () => this.onFeedChange());
    source.changed?.connect(() => this.invalidate(), this);
    void this.feed.run();
  }

  dispose(): void {
    this.feed.stop();
    this.resizes.disconnect();
    cancelAnimationFrame(this.frame);
    super.dispose();
  }

  protected render(): React.ReactElement {
    const { status: feed, view, source } = this;
    const standing = source.standing(feed.job);
    return (
      <>
        <Toolbar
          view={view}
          job={feed.job}
          standing={standing}
          onDownload={source.download(feed)}
        />
        <Notices feed={feed} standing={standing} dropped={this.store.first} />
        <div className="sky-LogTab-body" ref={this.holdView} />
        <Footer feed={feed} count={view.lines.count} />
      </>
    );
  }

  protected onActivateRequest(): void {
    (this.view.node.isConnected ? this.view.node : this.node).focus();
  }

  protected onAfterShow(): void {
    this.invalidate();
  }

  protected onCloseRequest(message: Message): void {
    super.onCloseRequest(message);
    this.dispose();
  }

  private readonly holdView = (body: HTMLElement | null): void => {
    body?.append(this.view.node);
    if (document.activeElement === this.node) {
      this.view.node.focus();
    }
    this.invalidate();
  };

  private onFeedChange(): void {
    if (this.feed.job) {
      this.title.label = this.title.caption = this.source.title(this.feed.job);
    }
    if (this.isVisible) {
      this.showOutput();
    }
  }

  private invalidate(): void {
    if (!this.frame && this.isVisible) {
      this.frame = requestAnimationFrame(() => {
        this.frame = 0;
        this.paint();
      });
    }
  }

  private paint(): void {
    if (this.view.node.isConnected) {
      const { state, problem, job, lostBytes } = this.feed;
      this.status = { state, problem, job, lostBytes };
      this.view.paint();
      // Not `update()`, which would cost another frame.
      this.onUpdateRequest(ReactWidget.Msg.UpdateRequest);
    }
  }

  private onKey(event: KeyboardEvent): void {
    if (!(event.ctrlKey || event.metaKey) || event.shiftKey || event.altKey) {
      return;
    }
    if (event.key === 'f') {
      event.preventDefault();
      const box = this.node.querySelector<HTMLInputElement>('input[type=search]');
      box?.focus();
      box?.select();
    } else if (event.key === 'a' && this.view.node.contains(event.target as Node)) {
      event.preventDefault();
      this.view.selectAll();
    }
  }

  private onCopy(event: ClipboardEvent): void {
    const text = this.view.selectedText();
    if (text) {
      event.clipboardData?.setData('text/plain', text);
      event.preventDefault();
    }
  }
}
