import { LabIcon, ReactWidget } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import React from 'react';

import type { Api } from '../api/client';
import { ClusterCharts } from './ClusterCharts';
import { MetricsFeed } from './feed';

// A glance at another tab should leave no gap in the charts.
const LINGER_MS = 30_000;
// Many nodes answer at about the same moment, and one drawing serves them all.
const GATHER_MS = 100;

const chartIcon = new LabIcon({
  name: 'sky-jupyter:chart',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3 jp-icon-selectable" fill="#616161"
      d="M3 3h2v16h16v2H3zM7 17v-5l4-5 4 4 6-6v12z"/></svg>`,
});

export class MetricsTab extends ReactWidget {
  private readonly feed: MetricsFeed;
  private lingering = 0;
  private gathering = 0;

  constructor(
    api: Api,
    readonly cluster: string,
  ) {
    super();
    this.id = `sky-metrics-${encodeURIComponent(cluster)}`;
    this.addClass('sky-Metrics');
    this.title.label = `${cluster} charts`;
    this.title.caption = `CPU, memory and GPU use of ${cluster}`;
    this.title.icon = chartIcon;
    this.title.closable = true;
    this.node.tabIndex = 0;
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', this.title.caption);
    this.feed = new MetricsFeed(api, cluster);
    this.feed.changed.connect(() => this.drawSoon());
    document.addEventListener('visibilitychange', this.followIfSeen);
  }

  dispose(): void {
    document.removeEventListener('visibilitychange', this.followIfSeen);
    super.dispose();
    clearTimeout(this.lingering);
    clearTimeout(this.gathering);
    this.feed.stop();
  }

  processMessage(message: Message): void {
    super.processMessage(message);
    if (['after-attach', 'after-show', 'after-hide', 'activate-request'].includes(message.type)) {
      this.followIfSeen();
    }
  }

  protected onActivateRequest(): void {
    this.node.focus();
  }

  protected onCloseRequest(): void {
    this.dispose();
  }

  protected render() {
    return <ClusterCharts feed={this.feed} now={Date.now()} />;
  }

  private get isSeen(): boolean {
    return this.isVisible && !document.hidden;
  }

  private readonly followIfSeen = () => {
    if (this.isSeen) {
      clearTimeout(this.lingering);
      this.lingering = 0;
      this.feed.start();
      this.update();
    } else {
      this.lingering ||= window.setTimeout(() => this.feed.stop(), LINGER_MS);
    }
  };

  private drawSoon(): void {
    this.gathering ||= window.setTimeout(() => {
      this.gathering = 0;
      if (this.isSeen) {
        this.update();
      }
    }, GATHER_MS);
  }
}
