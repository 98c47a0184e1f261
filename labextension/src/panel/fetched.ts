import * as React from 'react';

import { useSky } from './context';

interface Answer<T> {
  items?: T[];
  problem?: string;
  /** When `items` came, in seconds since the epoch. */
  at?: number;
  isBusy?: boolean;
}

export type Fetched<T> = Answer<T> & { refresh: () => void };

/** A list that is fetched on `refresh` only. A failure keeps the last one. */
export function useFetched<T>(route: string): Fetched<T> {
  const { api } = useSky();
  const [answer, setAnswer] = React.useState<Answer<T>>({});
  const latest = React.useRef<AbortController>();
  const refresh = React.useCallback(() => {
    latest.current?.abort();
    const { signal } = (latest.current = new AbortController());
    setAnswer((before) => ({ ...before, isBusy: true }));
    const [path = route, search] = route.split('?');
    api.watch<T[]>(path, Object.fromEntries(new URLSearchParams(search)), signal).then(
      (items) => setAnswer({ items, at: Date.now() / 1000 }),
      (error: Error) => {
        if (!signal.aborted) {
          setAnswer((before) => ({ ...before, problem: error.message, isBusy: false }));
        }
      },
    );
  }, [api, route]);
  React.useEffect(() => () => latest.current?.abort(), []);
  return { ...answer, refresh };
}

/** Asks once connected, after each break, and whenever `occasion` changes. Never while it is null. */
export function useFetchedOn<T>(route: string, occasion: string | null): Fetched<T> {
  const { store } = useSky();
  const answer = useFetched<T>(route);
  const { refresh } = answer;
  const due = store.isLoaded && !store.problem ? occasion : null;
  React.useEffect(() => {
    if (due !== null) {
      refresh();
    }
  }, [due, refresh]);
  return answer;
}

const REPEAT_MS = 5000;

/** As `useFetched`, but it asks by itself, again after each answer, while the page is in sight. */
export function useRepeated<T>(route: string): Fetched<T> {
  const answer = useFetched<T>(route);
  const { isBusy, refresh } = answer;
  React.useEffect(refresh, [refresh]);
  React.useEffect(() => {
    const timer = setInterval(() => isBusy || document.hidden || refresh(), REPEAT_MS);
    return () => clearInterval(timer);
  }, [isBusy, refresh]);
  return answer;
}
