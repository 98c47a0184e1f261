import { Signal } from '@lumino/signaling';

import { isOver, type ManagedJob, type WorkerPool } from '../api/managedRecords';
import {
  hasEnded,
  isOwned,
  type Broker,
  type Cluster,
  type Job,
  type Service,
} from '../api/records';
import { Ledger } from '../managed/ledger';
import { paced } from '../pacing';

// Short enough that a change shows within 100 ms, and a flood still renders only so often.
const BATCH_MS = 40;
const NO_JOBS: readonly Job[] = [];

interface Snapshot {
  clusters: Cluster[];
  jobs: Job[];
  /** An older broker leaves these out. */
  services?: Service[];
  managed_jobs?: ManagedJob[];
  worker_pools?: WorkerPool[];
}

/** What the event stream has said. A record is replaced whole, so views can compare by identity. */
export class Store {
  /** Once for a batch of changes. */
  readonly changed = new Signal<this, void>(this);
  /** Never for a job that had ended before the page loaded. */
  readonly jobEnded = new Signal<this, Job>(this);
  /** After each snapshot. */
  readonly replaced = new Signal<this, void>(this);

  /** By id, with those that have an owner. */
  readonly clusters = new Map<string, Cluster>();
  /** By id. */
  readonly services = new Map<string, Service>();
  readonly managed = new Ledger();
  /** By id. */
  readonly pools = new Map<string, WorkerPool>();
  /** By uid, in the order of submission. */
  readonly activeJobs = new Map<string, Job>();
  /** By uid, in the order of ending. */
  readonly endedJobs = new Map<string, Job>();
  isLoaded = false;
  /** Which broker this is, and who asks. Null until it has said. */
  broker: Broker | null = null;
  /** How often the broker or the user has changed under this page. */
  logins = 0;
  /** Why the stream is broken, while it is. */
  problem: string | null = null;

  private readonly jobsByCluster = new Map<string, Map<string, Job>>();
  private readonly sortedJobs = new Map<string, readonly Job[]>();
  private readonly deletedClusters = new Set<string>();
  private readonly announce = paced(BATCH_MS, () => this.changed.emit());

  /** A viewer changes nothing, and reads no logs or files. */
  get mayUse(): boolean {
    return this.broker?.role !== 'viewer';
  }

  get seesEverybody(): boolean {
    return Boolean(this.broker?.is_shared) && this.broker?.role !== 'user';
  }

  setBroker(broker: Broker): void {
    this.broker = broker;
    this.announce();
  }

  /** After a login. Nothing of the last broker stays, and what has ended on this one is no news. */
  startAfresh(): void {
    this.replaceAll({ clusters: [], jobs: [] });
    this.isLoaded = false;
    this.logins += 1;
    this.announce();
  }

  /** Kinds that this version does not know are left alone. */
  apply(kind: string, data: unknown): void {
    if (kind === 'snapshot') {
      this.replaceAll(data as Snapshot);
    } else if (kind === 'cluster') {
      this.putCluster(data as Cluster);
    } else if (kind === 'job') {
      this.putJob(data as Job, (uid) => this.endedJobs.has(uid));
    } else if (kind === 'service') {
      putLive(this.services, data as Service);
    } else if (kind === 'managed_job') {
      this.managed.put(data as ManagedJob);
    } else if (kind === 'worker_pool') {
      putLive(this.pools, data as WorkerPool);
    }
    this.announce();
  }

  /** Takes those that have ended. The events know the others better. */
  addHistory(jobs: ManagedJob[]): void {
    jobs.filter(isOver).forEach((job) => this.managed.put(job));
    this.announce();
  }

  setProblem(problem: string | null): void {
    if (problem !== this.problem) {
      this.problem = problem;
      this.announce();
    }
  }

  /** Active ones first, then the newest. It is the same array until one of them changes. */
  jobsOf(cluster: Cluster): readonly Job[] {
    const jobs = this.jobsByCluster.get(cluster.id);
    if (jobs && !this.sortedJobs.has(cluster.id)) {
      const sorted = [...jobs.values()].sort((a, b) => urgency(b) - urgency(a) || b.id - a.id);
      this.sortedJobs.set(cluster.id, sorted);
    }
    return this.sortedJobs.get(cluster.id) ?? NO_JOBS;
  }

  /** Those that run, then those that wait, then the last to end. */
  allJobs(): Job[] {
    const active = [...this.activeJobs.values()];
    const waiting = active.filter((job) => !isRunning(job));
    return active.filter(isRunning).concat(waiting, [...this.endedJobs.values()].reverse());
  }

  /** The newest first, and stopped ones last. */
  allClusters(): Cluster[] {
    return [...this.clusters.values()].sort(
      (a, b) => Number(mayBill(b)) - Number(mayBill(a)) || b.created_at - a.created_at,
    );
  }

  /** Those that nothing listed owns, so that whatever may bill is shown somewhere. */
  ownClusters(): Cluster[] {
    const unfinished = this.managed.all().filter((job) => !isOver(job));
    const holders = new Set(
      unfinished.flatMap(({ stages }) => stages.map(({ attempts }) => attempts.at(-1)?.cluster)),
    );
    return this.allClusters().filter(
      ({ name, service, pool }) =>
        !(service && this.serviceNamed(service)) &&
        !(pool && this.poolNamed(pool)) &&
        !holders.has(name),
    );
  }

  clusterNamed(name: string): Cluster | undefined {
    return [...this.clusters.values()].find((cluster) => cluster.name === name);
  }

  /** The newest first. */
  allPools(): WorkerPool[] {
    return [...this.pools.values()].sort((a, b) => b.created_at - a.created_at);
  }

  poolNamed(name: string): WorkerPool | undefined {
    return [...this.pools.values()].find((pool) => pool.name === name);
  }

  /** The oldest first. */
  clustersOf({ name }: Service): Cluster[] {
    const owned = [...this.clusters.values()].filter(({ service }) => service === name);
    return owned.sort((a, b) => a.created_at - b.created_at);
  }

  /** The newest first. */
  allServices(): Service[] {
    return [...this.services.values()].sort((a, b) => b.created_at - a.created_at);
  }

  serviceNamed(name: string): Service | undefined {
    return [...this.services.values()].find((service) => service.name === name);
  }

  private replaceAll(snapshot: Snapshot): void {
    const { clusters, jobs, services = [], managed_jobs = [], worker_pools = [] } = snapshot;
    const known = new Set(this.endedJobs.keys());
    const { activeJobs, endedJobs, jobsByCluster, sortedJobs } = this;
    [this.clusters, activeJobs, endedJobs, jobsByCluster, sortedJobs].forEach((map) => map.clear());
    this.services.clear();
    services.forEach((service) => putLive(this.services, service));
    this.pools.clear();
    worker_pools.forEach((pool) => putLive(this.pools, pool));
    this.managed.replaceAll(managed_jobs);
    clusters.forEach((cluster) => this.putCluster(cluster));
    jobs.sort((a, b) => (a.ended_at ?? a.submitted_at) - (b.ended_at ?? b.submitted_at));
    jobs.forEach((job) => this.putJob(job, (uid) => !this.isLoaded || known.has(uid)));
    this.isLoaded = true;
    this.replaced.emit();
  }

  private putCluster(cluster: Cluster): void {
    if (cluster.status !== 'DELETED') {
      this.clusters.set(cluster.id, cluster);
      return;
    }
    for (const uid of this.jobsByCluster.get(cluster.id)?.keys() ?? []) {
      this.activeJobs.delete(uid);
      this.endedJobs.delete(uid);
    }
    [this.clusters, this.jobsByCluster, this.sortedJobs].forEach((map) => map.delete(cluster.id));
    this.deletedClusters.add(cluster.id);
  }

  private putJob(job: Job, isOldNews: (uid: string) => boolean): void {
    // The end of a replica's job or of an attempt is no news: scaling or a preemption ends it.
    const cluster = this.clusters.get(job.cluster_id);
    if (this.deletedClusters.has(job.cluster_id) || (cluster && isOwned(cluster))) {
      return;
    }
    const siblings = this.jobsByCluster.get(job.cluster_id) ?? new Map<string, Job>();
    this.jobsByCluster.set(job.cluster_id, siblings.set(job.uid, job));
    this.sortedJobs.delete(job.cluster_id);
    if (!hasEnded(job)) {
      this.activeJobs.set(job.uid, job);
      return;
    }
    if (!isOldNews(job.uid)) {
      this.jobEnded.emit(job);
    }
    this.activeJobs.delete(job.uid);
    this.endedJobs.set(job.uid, job);
  }
}

function putLive<T extends Service | WorkerPool>(live: Map<string, T>, record: T): void {
  if (record.status === 'DELETED') {
    live.delete(record.id);
  } else {
    live.set(record.id, record);
  }
}

export function isRunning(job: Job | ManagedJob): boolean {
  return job.status === 'RUNNING' || job.status === 'SETTING_UP';
}

/** Until the provider confirms that it has stopped or gone. */
export function mayBill(cluster: Cluster): boolean {
  return cluster.status !== 'STOPPED' || Boolean(cluster.billing_since);
}

function urgency(job: Job): number {
  return isRunning(job) ? 2 : Number(!hasEnded(job));
}
