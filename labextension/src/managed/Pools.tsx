import { deleteIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Worker, WorkerPool } from '../api/managedRecords';
import { spent } from '../costs/spend';
import { ClusterMenu } from '../panel/ClusterMenu';
import { useSky } from '../panel/context';
import { Facts, NameToggle, OfferedButton, Reason, Status } from '../panel/controls';
import { FilteredList, PagedList } from '../panel/lists';
import { NotebookLink } from '../panel/NotebookLink';
import { count, price, priceOrFree } from '../panel/words';
import { ManagedCommands } from './ids';

const WORKERS_PAGE_SIZE = 5;

export function Pools({ filter }: { filter: string }) {
  const { store } = useSky();
  return (
    <FilteredList
      noun="pools"
      items={store.allPools()}
      filter={filter}
      texts={(it) => [it.name, it.status]}
      row={(it) => <PoolRow key={it.id} pool={it} />}
    />
  );
}

function PoolRow({ pool }: { pool: WorkerPool }) {
  const { store } = useSky();
  const [isOpen, setOpen] = React.useState(false);
  const { name, workers, notebook } = pool;
  const ready = workers.filter(({ status }) => status === 'READY').length;
  const clusters = [...store.clusters.values()].filter((cluster) => cluster.pool === name);
  return (
    <li className="sky-panel-row sky-panel-pool">
      <div className="sky-panel-line">
        <NameToggle name={name} isOpen={isOpen} setOpen={setOpen} />
        <OfferedButton
          icon={deleteIcon}
          label={`Take pool ${name} down`}
          command={ManagedCommands.downPool}
          args={{ pool: name }}
        />
      </div>
      <Facts>
        <Status status={pool.status} />
        {`${ready} of ${count(pool.target_workers, 'worker')} ready`}
        {pool.waiting_jobs > 0 && `${count(pool.waiting_jobs, 'job')} waiting`}
        {priceOrFree(clusters.reduce((sum, cluster) => sum + cluster.hourly_usd, 0))}
        {notebook && <NotebookLink notebook={notebook} />}
      </Facts>
      <Reason text={pool.reason} />
      {isOpen && (
        <div className="sky-panel-details">
          <PagedList
            label={`Workers of ${name}`}
            items={workers}
            pageSize={WORKERS_PAGE_SIZE}
            row={(worker) => <WorkerRow key={worker.id} worker={worker} />}
          />
        </div>
      )}
    </li>
  );
}

function WorkerRow({ worker }: { worker: Worker }) {
  const cluster = useSky().store.clusterNamed(worker.cluster);
  return (
    <li className="sky-panel-row sky-panel-worker">
      <div className="sky-panel-line">
        <span className="sky-panel-node" title={worker.cluster}>
          Worker {worker.id} <span className="sky-panel-number">version {worker.version}</span>
        </span>
        {cluster && <ClusterMenu cluster={cluster} />}
      </div>
      <Facts>
        <Status status={worker.status} />
        {worker.jobs.length > 0 && `runs #${worker.jobs.join(', #')}`}
        {worker.infra}
        {worker.resources}
        {cluster && worker.hourly_usd > 0 && price(worker.hourly_usd)}
        {cluster && spent(cluster)}
      </Facts>
      <Reason text={worker.reason} />
    </li>
  );
}
