import React from 'react';

import type { Cluster } from '../api/records';
import type { MetricsFeed } from './feed';
import { NodeCharts } from './NodeCharts';

export function ClusterCharts({ feed, now }: { feed: MetricsFeed; now: number }) {
  const { cluster, readings } = feed;
  const notice = noticeOf(feed);
  const ranks = [...Array(cluster?.num_nodes ?? 0).keys()];
  return (
    <>
      <div className="sky-Metrics-heading">
        <h2>{feed.name}</h2>
        {cluster && <span>{`${cluster.infra} · ${cluster.resources}`}</span>}
      </div>
      <div role="status">{notice && <p className="sky-Metrics-notice">{notice}</p>}</div>
      {ranks
        .filter((rank) => !notice || readings.get(rank)?.some(({ sample }) => sample))
        .map((rank) => (
          <NodeCharts
            key={rank}
            rank={rank}
            address={cluster?.node_ips[rank]}
            readings={readings.get(rank) ?? []}
            isLive={!notice}
            now={now}
          />
        ))}
    </>
  );
}

/** Why no samples are coming, or null if they should be. */
function noticeOf({ cluster, error }: MetricsFeed): string | null {
  if (error) {
    return error.kind === 'NotFound' ? error.message : `${error.message} Trying again…`;
  }
  if (!cluster) {
    return 'Connecting…';
  }
  const state = stateOf(cluster);
  return state && [state, cluster.reason].filter(Boolean).join(' ');
}

function stateOf({ status, target }: Cluster): string | null {
  if (status === 'DELETED') {
    return 'This cluster was deleted.';
  }
  if (target === 'down') {
    return 'This cluster is being deleted.';
  }
  if (target === 'stopped') {
    return status === 'STOPPED'
      ? 'This cluster is stopped. The charts go on when it starts.'
      : 'This cluster is stopping.';
  }
  return status === 'UP' ? null : 'Waiting for this cluster to be up.';
}
