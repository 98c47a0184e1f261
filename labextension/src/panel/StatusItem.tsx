import * as React from 'react';

import { useSky } from './context';
import { PanelCommands } from './ids';
import { skyIcon } from './tab';
import { count, price, totals } from './words';

const ICON = <skyIcon.react tag="span" className="sky-panel-icon" />;

export function StatusItem() {
  const { app, store } = useSky();
  if (store.clusters.size === 0) {
    return null;
  }
  const { runningJobs, clustersUp, hourlyUsd } = totals(store);
  const figures = [count(runningJobs, 'job'), count(clustersUp, 'cluster'), price(hourlyUsd)];
  return (
    <button
      className="sky-status-item"
      title={store.problem ?? 'Running jobs, clusters that are not stopped, and their price'}
      onClick={() => void app.commands.execute(PanelCommands.show)}
    >
      {ICON}
      {store.problem ? 'Reconnecting…' : figures.join(' · ')}
    </button>
  );
}
