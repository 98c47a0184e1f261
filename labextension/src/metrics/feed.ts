/** The last minutes of a cluster's samples, kept in the page. */

import { Signal } from '@lumino/signaling';

import type { Api, ApiError } from '../api/client';
import type { Cluster } from '../api/records';

/** As in `node_runtime/metrics_messages.py`. */
export interface Sample {
  node: Usage;
  node_cpus: number;
  host: Usage;
  host_total: Usage;
  gpus: GpuSample[];
  gpu_trouble: string | null;
}

interface Usage {
  cpus: number;
  memory_bytes: number;
}

export interface GpuSample {
  index: number;
  name: string;
  busy_percent: number | null;
  memory_used_bytes: number | null;
  memory_total_bytes: number | null;
}

/** One answer of a node, or the reason for none. `at` is in ms, on the browser's clock. */
export interface Reading {
  at: number;
  sample: Sample | null;
  trouble: string | null;
}

type Line =
  { kind: 'cluster'; cluster: Cluster } | ({ kind: 'node'; rank: number } & Omit<Reading, 'at'>);

export const WINDOW_MS = 5 * 60_000;
/** Samples come every 2 s. Further apart than this, nothing is known of the time between. */
export const GAP_MS = 5500;
const RETRY_MS = 2000;

export class MetricsFeed {
  readonly changed = new Signal<this, void>(this);
  readonly readings = new Map<number, Reading[]>();
  cluster: Cluster | null = null;
  error: ApiError | null = null;
  private following: AbortController | null = null;

  constructor(
    private readonly api: Api,
    readonly name: string,
  ) {}

  start(): void {
    if (!this.following) {
      this.following = new AbortController();
      void this.follow(this.following.signal);
    }
  }

  stop(): void {
    this.following?.abort();
    this.following = null;
  }

  private async follow(signal: AbortSignal): Promise<void> {
    const route = `clusters/${encodeURIComponent(this.name)}/metrics`;
    while (!signal.aborted) {
      try {
        await this.api.stream(route, {}, this.lineReader(), signal);
      } catch (error) {
        this.error = error as ApiError;
        this.changed.emit();
        if (this.error.kind === 'NotFound') {
          return this.stop();
        }
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  private lineReader(): (piece: Uint8Array) => void {
    const decoder = new TextDecoder();
    let unfinished = '';
    return (piece) => {
      const lines = (unfinished + decoder.decode(piece, { stream: true })).split('\n');
      unfinished = lines.pop()!;
      lines.forEach((line) => this.take(JSON.parse(line) as Line));
      this.error = null;
      this.changed.emit();
    };
  }

  private take(line: Line): void {
    if (line.kind === 'cluster') {
      if (line.cluster.id !== this.cluster?.id) {
        this.readings.clear();
      }
      this.cluster = line.cluster;
    } else if (line.kind === 'node') {
      const at = Date.now();
      const recent = this.readings.get(line.rank)?.filter((each) => at - each.at < WINDOW_MS) ?? [];
      this.readings.set(line.rank, [...recent, { at, sample: line.sample, trouble: line.trouble }]);
    }
  }
}
