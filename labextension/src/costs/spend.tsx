import * as React from 'react';

import type { Budget, Cluster } from '../api/records';
import { useNow } from '../panel/clock';
import { useSky } from '../panel/context';
import { useFetchedOn, type Fetched } from '../panel/fetched';
import { dollars } from '../panel/words';

/** A cluster, or a managed job with all of its clusters. */
type Billed = Pick<Cluster, 'settled_usd' | 'billing_since' | 'hourly_usd'>;

export function hasCost({ settled_usd, billing_since }: Billed): boolean {
  return Boolean(settled_usd || billing_since);
}

function spentBy(now: number, { settled_usd, billing_since, hourly_usd }: Billed): number {
  const seconds = billing_since ? Math.max(now - billing_since, 0) : 0;
  return (settled_usd ?? 0) + (seconds * hourly_usd) / 3600;
}

/** What these clusters have cost since they were made. It ticks without events. */
export function Spent({ clusters }: { clusters: readonly Billed[] }) {
  const now = useNow();
  return <>{dollars(clusters.reduce((sum, cluster) => sum + spentBy(now, cluster), 0))}</>;
}

/** One of a row's facts, and none for a free cluster. */
export function spent(cluster: Billed): React.ReactNode {
  return (
    hasCost(cluster) && (
      <>
        <Spent clusters={[cluster]} /> spent
      </>
    )
  );
}

export function Left({ budget, at }: { budget: Budget; at: number }) {
  const since = (Math.max(useNow() - at, 0) * budget.hourly_usd) / 3600;
  return <>{dollars(Math.max(budget.left_usd - since, 0))}</>;
}

/** No event tells of budgets or of past costs, but whatever moves them changes a paid cluster. */
export function useBill<T>(route: string): Fetched<T> {
  const { store } = useSky();
  const paid = [...store.clusters.values()].filter(hasCost);
  const marks = paid.map((it) => [it.id, it.billing_since, it.budget_deadline]);
  return useFetchedOn<T>(route, marks.join());
}
