import { closeIcon, undoIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import type { Cluster, Replica, Service, Version } from '../api/records';
import { spent } from '../costs/spend';
import { Since } from '../panel/clock';
import { ClusterMenu } from '../panel/ClusterMenu';
import { useSky } from '../panel/context';
import { Facts, OfferedButton, Reason, Status } from '../panel/controls';
import { PagedList } from '../panel/lists';
import { price, priceOrFree } from '../panel/words';
import { ServiceCommands } from './ids';
import type { Part } from './lifecycle';

const PAGE_SIZE = 5;

export function Details({ service }: { service: Service }) {
  const clusters = useSky().store.clustersOf(service);
  const clusterOf = (replica: Replica) => clusters.find(({ name }) => name === replica.cluster);
  const hosting = new Set(service.replicas.map(clusterOf));
  const replicas = [...service.replicas].sort(
    (a, b) => Number(a.ended_at !== null) - Number(b.ended_at !== null) || b.id - a.id,
  );
  return (
    <div className="sky-panel-details">
      <Facts>{service.policy}</Facts>
      <Group
        title="Replicas"
        service={service}
        items={replicas}
        row={(it) => <ReplicaRow key={it.id} service={service} part={it} cluster={clusterOf(it)} />}
      />
      <Group
        title="Versions"
        service={service}
        items={[...service.versions].reverse()}
        row={(it) => <VersionRow key={it.id} service={service} part={it} />}
      />
      {/* A replica's cluster shows as the replica. That leaves the gateway, and any being deleted. */}
      <Group
        title="Other clusters"
        service={service}
        items={clusters.filter((cluster) => !hosting.has(cluster))}
        row={(it) => <OwnedClusterRow key={it.id} cluster={it} />}
      />
    </div>
  );
}

interface GroupProps<T> {
  title: string;
  service: Service;
  items: T[];
  row: (item: T) => React.ReactElement;
}

function Group<T>({ title, service, ...list }: GroupProps<T>) {
  return list.items.length ? (
    <>
      <h3>{title}</h3>
      <PagedList label={`${title} of ${service.name}`} pageSize={PAGE_SIZE} {...list} />
    </>
  ) : null;
}

function ReplicaRow({ service, part: replica, cluster }: Part<Replica> & { cluster?: Cluster }) {
  const { app, store } = useSky();
  const args = { service: service.name, replica: replica.id };
  const title = `replica ${replica.id} of ${service.name}`;
  return (
    <li className="sky-panel-row sky-panel-replica">
      <div className="sky-panel-line">
        <button
          className="sky-panel-name"
          title={`Show the log of ${title}`}
          disabled={!store.mayUse}
          onClick={() => void app.commands.execute(ServiceCommands.replicaLog, args)}
        >
          <span>
            Replica {replica.id} <span className="sky-panel-number">version {replica.version}</span>
          </span>
        </button>
        <OfferedButton
          icon={closeIcon}
          label={`Remove ${title}`}
          command={ServiceCommands.removeReplica}
          args={args}
        />
        {cluster && <ClusterMenu cluster={cluster} />}
      </div>
      <Facts>
        <Status status={replica.status} />
        <>
          <Since time={replica.ended_at ?? replica.created_at} units={1} />
          {replica.ended_at === null ? ' old' : ' ago'}
        </>
        {replica.infra}
        {replica.resources}
        {replica.spot && 'spot'}
        {cluster && replica.hourly_usd > 0 && price(replica.hourly_usd)}
        {cluster && spent(cluster)}
      </Facts>
      <Reason text={replica.reason} />
    </li>
  );
}

function VersionRow({ service, part: version }: Part<Version>) {
  return (
    <li className="sky-panel-row">
      <div className="sky-panel-line">
        <span className="sky-panel-node">
          Version {version.id}{' '}
          {version.rollback_of !== null && (
            <span className="sky-panel-number">a copy of {version.rollback_of}</span>
          )}
        </span>
        <OfferedButton
          icon={undoIcon}
          label={`Roll ${service.name} back to version ${version.id}`}
          command={ServiceCommands.rollBack}
          args={{ service: service.name, version: version.id }}
        />
      </div>
      <Facts>
        <Status status={version.status} />
        <>
          <Since time={version.created_at} units={1} /> old
        </>
        {version.id > 1 && version.mode}
      </Facts>
      <Reason text={version.reason} />
    </li>
  );
}

function OwnedClusterRow({ cluster }: { cluster: Cluster }) {
  return (
    <li className="sky-panel-row">
      <div className="sky-panel-line">
        <span className="sky-panel-node" title={cluster.name}>
          {cluster.name}
        </span>
        <ClusterMenu cluster={cluster} />
      </div>
      <Facts>
        <Status status={cluster.status} />
        {cluster.infra}
        {priceOrFree(cluster.hourly_usd)}
        {spent(cluster)}
      </Facts>
      <Reason text={cluster.reason} />
    </li>
  );
}
