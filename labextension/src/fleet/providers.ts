import type { Provider } from '../api/records';
import { useSky } from '../panel/context';
import { useFetchedOn } from '../panel/fetched';

/**
 * The enabled providers, which the broker knows without contacting any. No event tells of a
 * `check`, so they are asked for when the sidebar is shown, reconnects, or meets a new infra.
 */
export function useProviders(): Provider[] {
  const { store } = useSky();
  const infras = new Set([...store.clusters.values()].map(({ infra }) => infra));
  return useFetchedOn<Provider>('/providers', [...infras].sort().join()).items ?? [];
}
