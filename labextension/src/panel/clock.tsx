import * as React from 'react';

import { betweenKeys } from '../pacing';
import { duration } from './words';

const now = () => Date.now() / 1000;
const Tick = React.createContext(0);

/** One timer for every time that is shown. A tick renders those, and not their rows. */
export function Clock({ children }: React.PropsWithChildren) {
  const [tick, setTick] = React.useState(0);
  React.useEffect(() => {
    const advance = () => void betweenKeys().then(() => setTick(now()));
    const timer = setInterval(() => document.hidden || advance(), 1000);
    return () => clearInterval(timer);
  }, []);
  return <Tick.Provider value={tick}>{children}</Tick.Provider>;
}

export function useNow(): number {
  React.useContext(Tick);
  return now();
}

export function Since({ time, units }: { time: number; units?: number }) {
  React.useContext(Tick);
  return <>{duration(now() - time, units)}</>;
}

export function Until({ time }: { time: number }) {
  React.useContext(Tick);
  return <>{duration(time - now())}</>;
}
