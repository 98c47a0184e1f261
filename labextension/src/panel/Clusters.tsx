import { launchIcon, runIcon, stopIcon, terminalIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { hasEnded, isOwned, type Cluster, type Job } from '../api/records';
import { spent } from '../costs/spend';
import { Since, Until } from './clock';
import { ClusterMenu } from './ClusterMenu';
import { useSky } from './context';
import { CommandButton, Facts, NameToggle, OfferedButton, Reason, Status } from './controls';
import { PanelCommands } from './ids';
import { JobRow } from './Jobs';
import { FilteredList, PagedList } from './lists';
import { NotebookLink } from './NotebookLink';
import { isRunning, mayBill } from './store';
import { duration, price, priceOrFree } from './words';

const INNER_PAGE_SIZE = 5;

export function Clusters({ filter }: { filter: string }) {
  const { store } = useSky();
  return (
    <FilteredList
      noun="clusters"
      items={store.ownClusters()}
      filter={filter}
      texts={(it) => [it.name, it.status]}
      row={(it) => <ClusterRow key={it.id} cluster={it} jobs={store.jobsOf(it)} />}
    />
  );
}

interface RowProps {
  cluster: Cluster;
  jobs: readonly Job[];
}

const ClusterRow = React.memo(function ClusterRow({ cluster, jobs }: RowProps) {
  const [isOpen, setOpen] = React.useState(false);
  const { name, num_nodes, resources, notebook } = cluster;
  return (
    <li className="sky-panel-row sky-panel-cluster">
      <div className="sky-panel-line">
        <NameToggle name={name} isOpen={isOpen} setOpen={setOpen} />
        <TerminalButton cluster={cluster} rank={0} label={`Open a terminal on ${name}`} />
        <PowerButton cluster={cluster} />
        <ClusterMenu cluster={cluster} />
      </div>
      <Facts>
        <Status status={cluster.status} />
        {activity(cluster, jobs)}
        {cost(cluster)}
      </Facts>
      <Facts>
        {spent(cluster)}
        {cluster.budget_deadline && (
          <>
            budget ends it in <Until time={cluster.budget_deadline} />
          </>
        )}
      </Facts>
      <Reason text={cluster.reason} />
      <Facts>
        {num_nodes > 1 ? `${num_nodes} × (${resources})` : resources}
        {cluster.infra}
        <>
          <Since time={cluster.created_at} units={1} /> old
        </>
        {notebook && <NotebookLink notebook={notebook} />}
      </Facts>
      {/* On a line of its own, or rows would jump as its width changed. */}
      <Facts>
        {cluster.status !== 'STOPPED' && cluster.autostop && <Countdown cluster={cluster} />}
      </Facts>
      {isOpen && <Details cluster={cluster} jobs={jobs} />}
    </li>
  );
});

function activity(cluster: Cluster, jobs: readonly Job[]): string {
  const running = jobs.filter(isRunning).length;
  const waiting = jobs.filter((job) => !hasEnded(job)).length - running;
  const parts = [running && `${running} running`, waiting && `${waiting} waiting`];
  return parts.filter(Boolean).join(', ') || (cluster.status === 'UP' ? 'idle' : '');
}

function cost(cluster: Cluster): string {
  const { hourly_usd } = cluster;
  return hourly_usd && !mayBill(cluster) ? `${price(hourly_usd)} when up` : priceOrFree(hourly_usd);
}

function Countdown({ cluster: { autostop, autostop_at } }: { cluster: Cluster }) {
  const { down, idle_minutes } = autostop!;
  const verb = down ? 'deletes itself' : 'stops';
  return autostop_at === null ? (
    <>{`${verb} after ${duration(idle_minutes * 60)} idle`}</>
  ) : (
    <strong>
      {verb} in <Until time={autostop_at} />
    </strong>
  );
}

function PowerButton({ cluster }: { cluster: Cluster }) {
  const { name, target, status, can_stop } = cluster;
  const args = { cluster: name };
  if (target === 'down' || isOwned(cluster) || can_stop === false) {
    return null;
  }
  return target === 'up' && status !== 'STOPPED' ? (
    <CommandButton
      icon={stopIcon}
      label={`Stop ${name}`}
      command={PanelCommands.stop}
      args={args}
    />
  ) : (
    <CommandButton
      icon={runIcon}
      label={`Start ${name}`}
      command={PanelCommands.start}
      args={args}
    />
  );
}

function TerminalButton({
  cluster,
  rank,
  label,
}: {
  cluster: Cluster;
  rank: number;
  label: string;
}) {
  const args = { cluster: cluster.name, rank };
  return (
    <OfferedButton icon={terminalIcon} label={label} command={PanelCommands.terminal} args={args} />
  );
}

function Details({ cluster, jobs }: RowProps) {
  const labels = Object.entries(cluster.labels).map(([key, value]) => `${key}=${value}`);
  return (
    <div className="sky-panel-details">
      {labels.length > 0 && <Facts>{labels}</Facts>}
      <PagedList
        label={`Nodes of ${cluster.name}`}
        items={cluster.node_ips}
        pageSize={INNER_PAGE_SIZE}
        row={(ip, rank) => <NodeRow key={rank} cluster={cluster} rank={rank} ip={ip} />}
      />
      <PagedList
        label={`Jobs of ${cluster.name}`}
        items={jobs}
        pageSize={INNER_PAGE_SIZE}
        row={(job) => <JobRow key={job.uid} job={job} />}
      />
    </div>
  );
}

function NodeRow({ cluster, rank, ip }: { cluster: Cluster; rank: number; ip: string }) {
  const node = `node ${rank} of ${cluster.name}`;
  return (
    <li className="sky-panel-line">
      <span className="sky-panel-node">
        Node {rank} <span className="sky-panel-number">{ip}</span>
      </span>
      <TerminalButton cluster={cluster} rank={rank} label={`Open a terminal on ${node}`} />
      {cluster.status === 'UP' && (
        <CommandButton
          icon={launchIcon}
          label={`Open a port of ${node}`}
          command={PanelCommands.port}
          args={{ cluster: cluster.name, rank }}
        />
      )}
    </li>
  );
}
